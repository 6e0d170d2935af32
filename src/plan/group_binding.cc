// Hydra's -bind-to and -map-by.
#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "plan/binding.h"
#include "plan/mpiexec_binding.h"

namespace rankrun::plan {
namespace {

// `wanted` is a kind, as "ib", or one device, as "ib0".
bool is_wanted_device(std::string_view wanted, std::string_view name) {
  if (wanted == "en" || wanted == "eth") return name.starts_with("en") || name.starts_with("eth");
  const bool is_kind = wanted.find_first_of("0123456789") == std::string_view::npos;
  return is_kind ? name.starts_with(wanted) : name == wanted;
}

// The CPUs of each unit that groups are made of. Devices that are equally near give the same set.
Result<std::vector<IdSet>> units_of_group(const UnitGroup& group, const Hardware& hardware,
                                          const IdSet& granted) {
  if (group.device.empty()) return units_within(hardware, group.level, granted);
  std::vector<IoDevice> devices = hardware.devices;
  for (size_t i = 0; i < hardware.gpus.size(); ++i)
    devices.push_back({format("gpu{}", i), hardware.gpus[i].cpus});
  std::vector<IdSet> units;
  for (const IoDevice& device : devices) {
    if (!is_wanted_device(group.device, device.name)) continue;
    units.push_back(device.cpus.overlaps(granted) ? device.cpus.common(granted) : granted);
  }
  if (units.empty())
    return fail(
        format("ranks were to be bound near {}, and the host has no such device", in_quotes(group.device)));
  return units;
}

// A group may be larger than the job's part of the host, and then has all of that.
Result<> check_group_fits_host(const UnitGroup& group, const Hardware& hardware) {
  IdSet all_cpus;
  for (const IdSet& core : hardware.cores) all_cpus.add(core);
  RANKRUN_ASSIGN(const auto units, units_of_group(group, hardware, all_cpus));
  if (group.count <= units.size()) return {};
  const std::string_view noun = group.device.empty() ? name_of(group.level) : "device";
  return fail(format("ranks were to be dealt over groups of {}, and the host has {}",
                     counted(group.count, noun), units.size()),
              "Ask for fewer in -bind-to or -map-by.");
}

// The smallest unit of any level that holds all of `cpus`.
IdSet enclosing_unit(const IdSet& cpus, const Hardware& hardware, const IdSet& granted) {
  IdSet smallest = granted;
  for (const Level level :
       {Level::kCore, Level::kL2, Level::kL3, Level::kNuma, Level::kDie, Level::kSocket}) {
    for (const IdSet& unit : units_within(hardware, level, granted)) {
      if (unit.size() < smallest.size() && unit.common(cpus) == cpus) smallest = unit;
    }
  }
  return smallest;
}

// One group of -map-by: where some of the ranks start.
struct MapGroup {
  std::vector<uint32_t> starts;   // its CPUs in the order of the topology, from its first unit's on
  std::vector<IdSet> bind_units;  // those that its ranks may take
};

// `count` units from the one that has `start` on, going round at the end.
IdSet units_from(uint32_t start, const std::vector<IdSet>& units, size_t count) {
  const auto first = std::ranges::find_if(units, [&](const IdSet& unit) { return unit.contains(start); });
  IdSet cpus;
  for (size_t i = 0; i < std::min(count, units.size()); ++i)
    cpus.add(units[(first - units.begin() + i) % units.size()]);
  return cpus;
}

// The CPUs of `count` units from `first` on, and those CPUs in the order in which ranks start at them.
std::pair<IdSet, std::vector<uint32_t>> map_region(const std::vector<IdSet>& units, size_t first,
                                                   size_t count, const std::vector<IdSet>& threads) {
  IdSet region;
  for (size_t i = 0; i < count; ++i) region.add(units[(first + i) % units.size()]);
  std::vector<uint32_t> order;
  for (const IdSet& thread : threads) {
    if (region.overlaps(thread)) order.push_back(thread.first());
  }
  const IdSet& first_unit = units[first % units.size()];
  std::ranges::rotate(order,
                      std::ranges::find_if(order, [&](uint32_t cpu) { return first_unit.contains(cpu); }));
  return {std::move(region), std::move(order)};
}

}  // namespace

Result<std::vector<IdSet>> cpus_by_groups(const GroupBinding& request, const Hardware& hardware,
                                          const IdSet& granted, size_t rank_count) {
  RANKRUN_ASSIGN(const auto bind_units, units_of_group(request.bind, hardware, granted));
  RANKRUN_ASSIGN(const auto map_units, units_of_group(request.map, hardware, granted));
  const std::vector<IdSet> threads = units_within(hardware, Level::kThread, granted);
  if (threads.empty()) return std::vector<IdSet>(rank_count);
  RANKRUN_TRY(check_group_fits_host(request.map, hardware));
  const size_t map_count = std::min<size_t>(request.map.count, map_units.size());
  // Hydra takes every unit of a level to have the same number of CPUs.
  const size_t map_width = threads.size() / map_units.size() * map_count;
  const size_t bind_width = threads.size() / bind_units.size() * request.bind.count;
  const bool divides_groups = bind_width < map_width;

  // Groups go round the units until one ends with the last.
  const size_t group_count = map_units.size() / std::gcd(map_units.size(), map_count);
  std::vector<MapGroup> groups;
  for (size_t i = 0; i < std::min(group_count, rank_count); ++i) {
    auto [region, starts] = map_region(map_units, i * map_count, map_count, threads);
    MapGroup& group = groups.emplace_back(MapGroup{std::move(starts), bind_units});
    if (!divides_groups) continue;
    const IdSet limit = enclosing_unit(region, hardware, granted);
    std::erase_if(group.bind_units, [&](const IdSet& unit) { return !unit.overlaps(limit); });
  }

  std::vector<IdSet> cpus;
  for (size_t rank = 0; rank < rank_count; ++rank) {
    const MapGroup& group = groups[rank % group_count];
    const size_t offset = divides_groups ? rank / group_count * bind_width % map_width : 0;
    cpus.push_back(
        units_from(group.starts[offset % group.starts.size()], group.bind_units, request.bind.count));
  }
  return cpus;
}

}  // namespace rankrun::plan
