// Intel MPI's I_MPI_PIN_*, as version 2021.17 was seen to act. The host is cut into regions, which are its
// sockets or its NUMA nodes. Each region gets a share of the ranks, and cuts its CPUs into their domains.
#include <algorithm>
#include <array>
#include <span>

#include "base/text.h"
#include "plan/binding.h"
#include "plan/mpiexec_binding.h"

namespace rankrun::plan {
namespace {

// The size of part `index` when `total` is cut into `parts`. The first parts are the larger.
size_t even_share(size_t total, size_t parts, size_t index) {
  return total / parts + (index < total % parts ? 1 : 0);
}

// Joins neighbours of `units` into `parts` sets of nearly equal size. The larger ones come first, unless they
// are to be kept apart.
std::vector<IdSet> joined_evenly(const std::vector<IdSet>& units, size_t parts, bool keeps_apart) {
  std::vector<IdSet> joined(parts);
  size_t next = 0;
  for (size_t part = 0; part < parts; ++part) {
    const size_t end =
        keeps_apart ? (part + 1) * units.size() / parts : next + even_share(units.size(), parts, part);
    for (; next < end; ++next) joined[part].add(units[next]);
  }
  return joined;
}

// How many of `count` ranks each of `regions` gets, if the ranks stand at even distances.
std::vector<size_t> spaced_shares(size_t regions, size_t count) {
  std::vector<size_t> dealt(regions);
  for (size_t rank = 0; rank < count; ++rank) ++dealt[rank * regions / count];
  return dealt;
}

// The first of each list, then the second of each, and so on.
std::vector<IdSet> interleaved(const std::vector<std::vector<IdSet>>& lists) {
  size_t longest = 0;
  for (const auto& list : lists) longest = std::max(longest, list.size());
  std::vector<IdSet> all;
  for (size_t i = 0; i < longest; ++i) {
    for (const auto& list : lists) {
      if (i < list.size()) all.push_back(list[i]);
    }
  }
  return all;
}

// Appends the CPUs of `region` to `order`. At each of `levels`, units come in the order of their lowest CPUs
// in the region, which is not hwloc's order if the job has only a core's second thread.
void list_by_lowest_cpu(const Hardware& hardware, std::span<const Level> levels, const IdSet& region,
                        std::vector<uint32_t>& order) {
  if (levels.empty()) {
    std::ranges::copy(region.ids(), std::back_inserter(order));
    return;
  }
  std::vector<IdSet> units = units_within(hardware, levels.front(), region);
  std::ranges::stable_sort(units, {}, &IdSet::first);
  for (const IdSet& unit : units) list_by_lowest_cpu(hardware, levels.subspan(1), unit, order);
}

class DomainCutter {
 public:
  DomainCutter(const DomainBinding& request, const Hardware& hardware, IdSet usable, size_t rank_count)
      : request_(request), hardware_(hardware), usable_(std::move(usable)), rank_count_(rank_count) {
    constexpr std::array kLevels{Level::kSocket, Level::kNuma, Level::kL3, Level::kCore};
    list_by_lowest_cpu(hardware_, kLevels, usable_, cpu_order_);
  }

  std::vector<IdSet> cut() const {
    using enum DomainBinding::Order;
    const size_t room = domain_count(usable_);
    const bool takes_one_unit_each =
        (rank_count_ == room && request_.size <= 1) ||
        (!has_fixed_size() && rank_count_ == units(Level::kCore, usable_).size());
    const bool is_full = rank_count_ > room || (takes_one_unit_each && request_.order != kBunch);
    const std::vector<IdSet> sockets = units(Level::kSocket, usable_);
    const bool spans_sockets =
        request_.level == Level::kMachine || (!has_fixed_size() && rank_count_ < sockets.size());
    if (request_.order == kCompact || is_full || spans_sockets)
      return domains_in(usable_, rank_count_, false);

    const bool keeps_apart = request_.order != kBunch;
    const bool is_spaced = keeps_apart && has_fixed_size();
    const bool by_numa = is_spaced || suits_numa_nodes();
    std::vector<std::vector<IdSet>> by_socket(sockets.size());
    const std::vector<size_t> socket_shares = shares(sockets, rank_count_);
    for (size_t socket = 0; socket < sockets.size(); ++socket) {
      const std::vector<IdSet> regions =
          by_numa ? units(Level::kNuma, sockets[socket]) : std::vector{sockets[socket]};
      const std::vector<size_t> region_shares = is_spaced
                                                    ? spaced_shares(regions.size(), socket_shares[socket])
                                                    : shares(regions, socket_shares[socket]);
      for (size_t region = 0; region < regions.size(); ++region) {
        for (IdSet& domain : domains_in(regions[region], region_shares[region], keeps_apart))
          by_socket[socket].push_back(std::move(domain));
      }
    }
    if (request_.order == kScatter) return interleaved(by_socket);
    std::vector<IdSet> all;
    for (const auto& domains : by_socket) all.insert(all.end(), domains.begin(), domains.end());
    return all;
  }

 private:
  bool has_fixed_size() const { return request_.level != Level::kNone || request_.size > 0; }
  std::vector<IdSet> units(Level level, const IdSet& region) const {
    std::vector<IdSet> found = units_within(hardware_, level, region);
    std::ranges::stable_sort(found, {},
                             [&](const IdSet& unit) { return std::ranges::find(cpu_order_, unit.first()); });
    return found;
  }

  // How many ranks fit without sharing.
  size_t domain_count(const IdSet& region) const {
    if (request_.level != Level::kNone) return units(request_.level, region).size();
    return region.size() / std::max(request_.size, 1U);
  }

  // Deals `count` ranks over `regions`. One that the job has only a part of gets no more than fit.
  std::vector<size_t> shares(const std::vector<IdSet>& regions, size_t count) const {
    std::vector<size_t> room;
    room.reserve(regions.size());
    for (const IdSet& region : regions) room.push_back(domain_count(region));
    std::vector<size_t> dealt(regions.size());
    for (size_t rank = 0; rank < count; ++rank) {
      const auto load = [&](size_t i) { return std::pair(dealt[i] >= room[i], dealt[i]); };
      size_t best = 0;
      for (size_t i = 1; i < regions.size(); ++i) {
        if (load(i) < load(best)) best = i;
      }
      ++dealt[best];
    }
    return dealt;
  }

  // Whether the NUMA nodes can have equal shares, or there are less than two cores for each rank anyway.
  bool suits_numa_nodes() const {
    return rank_count_ % units(Level::kNuma, usable_).size() == 0 ||
           units(Level::kCore, usable_).size() < 2 * rank_count_;
  }

  // The domains of `count` ranks in `region`.
  std::vector<IdSet> domains_in(const IdSet& region, size_t count, bool keeps_apart) const {
    if (count == 0) return {};
    if (!has_fixed_size() && count <= region.size()) return divided(region, count, keeps_apart);
    // With more ranks than CPUs, each gets a core.
    const Level unnamed = request_.size > 0 ? Level::kThread : Level::kCore;
    const std::vector<IdSet> parts = units(request_.level == Level::kNone ? unnamed : request_.level, region);
    const size_t width = std::clamp<size_t>(request_.size, 1, parts.size());
    const size_t places = parts.size() / width;
    std::vector<IdSet> domains(count);
    for (size_t rank = 0; rank < count; ++rank) {
      const size_t place = keeps_apart && count < places ? rank * places / count : rank;
      for (size_t i = 0; i < width; ++i) domains[rank].add(parts[(place * width + i) % parts.size()]);
    }
    return domains;
  }

  // Into whole units of the widest level that has enough. Beyond that, cores are split: the last ones first,
  // unless the ranks are to be kept apart.
  std::vector<IdSet> divided(const IdSet& region, size_t count, bool keeps_apart) const {
    for (const Level level : {Level::kSocket, Level::kNuma, Level::kL3, Level::kCore}) {
      const std::vector<IdSet> whole = units(level, region);
      if (count <= whole.size()) return joined_evenly(whole, count, keeps_apart);
    }
    const std::vector<IdSet> cores = units(Level::kCore, region);
    std::vector<size_t> ranks =
        shares(keeps_apart ? cores : std::vector(cores.rbegin(), cores.rend()), count);
    if (!keeps_apart) std::ranges::reverse(ranks);
    std::vector<IdSet> domains;
    for (size_t core = 0; core < cores.size(); ++core) {
      for (IdSet& part : joined_evenly(units(Level::kThread, cores[core]), ranks[core], false))
        domains.push_back(std::move(part));
    }
    return domains;
  }

  const DomainBinding& request_;
  const Hardware& hardware_;
  IdSet usable_;
  size_t rank_count_;
  std::vector<uint32_t> cpu_order_;
};

// The listed domains that the job has a part of, dealt to the ranks in turn. Empty if there is none.
std::vector<IdSet> listed_domains(const std::vector<IdSet>& listed, const IdSet& granted, size_t rank_count) {
  std::vector<IdSet> usable;
  for (const IdSet& domain : listed) {
    if (domain.overlaps(granted)) usable.push_back(domain.common(granted));
  }
  if (usable.empty()) return {};
  std::vector<IdSet> dealt(rank_count);
  for (size_t rank = 0; rank < rank_count; ++rank) dealt[rank] = usable[rank % usable.size()];
  return dealt;
}

// What the request comes to on this host, for this many ranks.
DomainBinding fitted(DomainBinding request, const Hardware& hardware, const IdSet& granted,
                     size_t rank_count) {
  // Under these two orders, Intel's launcher takes "numa" for "core".
  const bool keeps_apart =
      request.order == DomainBinding::Order::kSpread || request.order == DomainBinding::Order::kScatter;
  if (keeps_apart && request.level == Level::kNuma) request.level = Level::kCore;
  // Intel's launcher balances the sockets only if the job has the whole host.
  const auto is_granted = [&](const IdSet& core) { return core.common(granted) == core; };
  if (!std::ranges::all_of(hardware.cores, is_granted)) request.order = DomainBinding::Order::kCompact;
  if (!request.is_all_cores) return request;
  if (rank_count <= units_within(hardware, Level::kSocket, granted).size()) request.level = Level::kSocket;
  if (rank_count > units_within(hardware, Level::kCore, granted).size()) request.cell = Level::kThread;
  return request;
}

}  // namespace

Result<std::vector<IdSet>> cpus_by_domains(const DomainBinding& asked, const Hardware& hardware,
                                           const IdSet& granted, size_t rank_count) {
  std::vector<IdSet> listed = listed_domains(asked.listed, granted, rank_count);
  if (!listed.empty()) return listed;
  const DomainBinding request = fitted(asked, hardware, granted, rank_count);
  IdSet allowed = granted;
  allowed.remove(request.excluded);
  IdSet usable;
  if (!allowed.empty()) {
    for (const IdSet& cell : units_within(hardware, request.cell, allowed)) usable.add(cell.first());
  }
  if (usable.empty()) {
    return fail(format("I_MPI_PIN_PROCESSOR_EXCLUDE_LIST leaves none of the job's CPUs there, which are {}",
                       granted.text()));
  }
  if (rank_count == 0) return std::vector<IdSet>();
  return DomainCutter(request, hardware, std::move(usable), rank_count).cut();
}

}  // namespace rankrun::plan
