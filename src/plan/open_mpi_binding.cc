#include "plan/open_mpi_binding.h"

#include <algorithm>

#include "base/text.h"
#include "plan/binding.h"

namespace rankrun::plan::open_mpi {
namespace {

// Where one process has been mapped, and what it is bound to.
struct Place {
  size_t unit = 0;
  IdSet cpus;
};

// Hands out the places of one host, a process at a time.
class PlaceMaker {
 public:
  PlaceMaker(const BindingRequest& request, const Hardware& hardware, const IdSet& usable)
      : rule_(*request.open_mpi),
        width_(std::max(request.cpus_per_rank, 1U)),
        may_overload_(rule_.may_overload || (rule_.is_required && request.may_share)),
        cpus_(units_within(hardware, cpu_level(request), usable)),
        units_(rule_.map_level == Level::kNone ? std::vector{usable}
                                               : units_within(hardware, rule_.map_level, usable)),
        targets_(units_within(hardware, rule_.level, usable)),
        sockets_(units_within(hardware, Level::kSocket, usable)),
        loads_(targets_.size()),
        is_taken_(cpus_.size()) {
    for (const IdSet& target : targets_)
      capacities_.push_back(
          std::ranges::count_if(cpus_, [&](const IdSet& cpu) { return cpu.overlaps(target); }));
  }

  const std::vector<IdSet>& units() const { return units_; }
  size_t cpu_count() const { return cpus_.size(); }

  // The places of one program's processes. None if the CPUs run out.
  std::optional<std::vector<Place>> next_program(size_t count) {
    if (rule_.is_version_5 || rule_.per_unit > 0) turn_ = 0;
    std::vector<Place> places(count);
    for (Place& place : places) {
      place.unit = next_unit();
      place.cpus = rule_.is_version_5 ? take_first_free(units_[place.unit]) : take_least_loaded(place.unit);
      if (place.cpus.empty()) return std::nullopt;
    }
    return places;
  }

 private:
  static Level cpu_level(const BindingRequest& request) {
    // In version 5, PE counts what --bind-to names.
    const OpenMpiBinding& rule = *request.open_mpi;
    if (rule.is_version_5 && rule.level == Level::kCore && request.cpus_per_rank > 1) return Level::kCore;
    const bool by_thread =
        request.counts_threads || (request.open_mpi->level == Level::kThread && request.cpus_per_rank > 1);
    return by_thread ? Level::kThread : Level::kCore;
  }

  // Version 5 passes over a unit that has too few CPUs left.
  size_t next_unit() {
    const bool skips_full_units = rule_.is_version_5 && rule_.per_unit == 0 && !may_overload_;
    for (size_t tried = 0; skips_full_units && tried < units_.size(); ++tried) {
      if (free_in(units_[turn_ % units_.size()]).size() >= width_) break;
      ++turn_;
    }
    const size_t unit = turn_ / std::max(rule_.per_unit, 1U) % units_.size();
    ++turn_;
    return unit;
  }

  // ---- Version 4 counts the processes that are bound to each target ----

  bool has_room(size_t target) const { return loads_[target] < capacities_[target]; }

  // For a mapping and a binding of one level: the unit itself, a later one with room, or an earlier one.
  size_t nearest_with_room(size_t unit) const {
    for (size_t target = unit; target < targets_.size(); ++target) {
      if (has_room(target)) return target;
    }
    for (size_t target = unit; target > 0; --target) {
      if (has_room(target - 1)) return target - 1;
    }
    return unit;
  }

  size_t least_loaded_in(const IdSet& unit) const {
    size_t best = targets_.size();
    for (size_t target = 0; target < targets_.size(); ++target) {
      const bool is_better = best == targets_.size() || loads_[target] < loads_[best];
      if (is_better && targets_[target].overlaps(unit)) best = target;
    }
    return best;
  }

  IdSet take_least_loaded(size_t unit) {
    size_t target = rule_.level == rule_.map_level ? nearest_with_room(unit) : least_loaded_in(units_[unit]);
    IdSet taken;
    for (size_t count = 0; count < width_; ++target) {
      if (target == targets_.size() || (!has_room(target) && !may_overload_)) return {};
      ++loads_[target];
      count += capacities_[target];
      taken.add(targets_[target]);
    }
    return taken;
  }

  // ---- Version 5 uses up a CPU for each process, whatever it is bound to ----

  std::vector<size_t> free_in(const IdSet& region) const {
    std::vector<size_t> free;
    for (size_t cpu = 0; cpu < cpus_.size(); ++cpu) {
      if (!is_taken_[cpu] && cpus_[cpu].overlaps(region)) free.push_back(cpu);
    }
    return free;
  }

  // A process that is mapped to the whole host keeps its CPUs on one socket, if one has enough.
  std::vector<size_t> candidates_in(const IdSet& unit) const {
    if (rule_.map_level != Level::kNone) return free_in(unit);
    const auto has_enough = [&](const IdSet& socket) { return free_in(socket).size() >= width_; };
    const auto socket = std::ranges::find_if(sockets_, has_enough);
    return free_in(socket == sockets_.end() ? unit : *socket);
  }

  IdSet take_first_free(const IdSet& unit) {
    std::vector<size_t> free = candidates_in(unit);
    if (free.size() < width_ && may_overload_) {
      is_taken_.assign(cpus_.size(), false);
      free = candidates_in(unit);
    }
    if (free.size() < width_) return {};
    free.resize(width_);
    IdSet taken;
    for (const size_t cpu : free) {
      is_taken_[cpu] = true;
      const auto holds_it = [&](const IdSet& target) { return target.overlaps(cpus_[cpu]); };
      const auto target = std::ranges::find_if(targets_, holds_it);
      taken.add(target == targets_.end() ? cpus_[cpu] : *target);
    }
    return taken;
  }

  const OpenMpiBinding& rule_;
  uint32_t width_;
  bool may_overload_;
  std::vector<IdSet> cpus_;     // cores, or hardware threads
  std::vector<IdSet> units_;    // that processes are mapped to
  std::vector<IdSet> targets_;  // that they are bound to
  std::vector<IdSet> sockets_;
  std::vector<size_t> capacities_;  // the CPUs of each target
  std::vector<size_t> loads_;
  std::vector<bool> is_taken_;
  size_t turn_ = 0;
};

// The places' CPUs in the order in which ranks take them. Each of `order_units` gives up the places that were
// mapped to a unit which overlaps it: one at each turn, or all at once.
std::vector<IdSet> in_rank_order(const std::vector<Place>& places, const std::vector<IdSet>& mapped_units,
                                 const std::vector<IdSet>& order_units, bool takes_turns) {
  std::vector<IdSet> ordered;
  std::vector<bool> is_given(places.size());
  std::vector<size_t> next_place(order_units.size());
  for (size_t before = SIZE_MAX; before != ordered.size();) {
    before = ordered.size();
    for (size_t unit = 0; unit < order_units.size(); ++unit) {
      for (size_t& next = next_place[unit]; next < places.size(); ++next) {
        if (is_given[next] || !mapped_units[places[next].unit].overlaps(order_units[unit])) continue;
        is_given[next] = true;
        ordered.push_back(places[next].cpus);
        if (takes_turns) break;
      }
    }
  }
  ordered.resize(places.size());
  return ordered;
}

std::vector<size_t> ranks_of_each_program(const OpenMpiBinding& rule, const IdSet& ranks) {
  std::vector<size_t> counts;
  size_t before = 0;
  for (const Rank start : rule.program_starts) {
    const size_t so_far = ranks.position(start);
    if (so_far > before) counts.push_back(so_far - before);
    before = so_far;
  }
  counts.push_back(ranks.size() - before);
  return counts;
}

// The CPUs that each entry of the rule's list names.
Result<std::vector<IdSet>> listed_cpus(const BindingRequest& request, const Hardware& hardware,
                                       const IdSet& granted) {
  IdSet all;
  for (const IdSet& core : hardware.cores) all.add(core);
  const auto cpus = units_within(hardware, request.counts_threads ? Level::kThread : Level::kCore, all);
  const std::string_view noun = request.counts_threads ? "hardware thread" : "core";
  std::vector<IdSet> listed;
  for (const uint32_t position : request.open_mpi->cpu_list) {
    if (position >= cpus.size()) {
      return fail(
          format("{} {} was asked for, and the host has {}", noun, position, counted(cpus.size(), noun)),
          "They are counted from 0.");
    }
    if (!cpus[position].overlaps(granted)) {
      return fail(format("CPUs {} were asked for, and the job has CPUs {} there", cpus[position].text(),
                         granted.text()));
    }
    listed.push_back(cpus[position].common(granted));
  }
  return listed;
}

// Version 4 deals out hardware threads by their numbers, whatever the order of the list.
std::vector<IdSet> each_by_itself(const IdSet& cpus) {
  std::vector<IdSet> singles;
  for (const uint32_t cpu : cpus.ids()) singles.push_back(IdSet::of(cpu));
  return singles;
}

Result<std::vector<IdSet>> one_cpu_each(const BindingRequest& request, const std::vector<IdSet>& listed,
                                        size_t rank_count) {
  if (rank_count > listed.size() && !request.may_share && !request.open_mpi->may_overload) {
    return fail(format("{} cannot each have one of the {}", counted(rank_count, "rank"),
                       counted(listed.size(), "listed CPU")),
                "List more CPUs, or add --oversubscribe.");
  }
  std::vector<IdSet> cpus;
  cpus.reserve(rank_count);
  for (size_t rank = 0; rank < rank_count; ++rank) cpus.push_back(listed[rank % listed.size()]);
  return cpus;
}

tl::unexpected<Error> too_few_cpus(const BindingRequest& request, size_t rank_count, size_t cpu_count,
                                   const IdSet& usable) {
  const std::string_view noun = request.counts_threads ? "hardware thread" : "core";
  return fail(format("{} with {} each cannot be bound as they are mapped: the job has {} there (CPUs {})",
                     counted(rank_count, "rank"), counted(std::max(request.cpus_per_rank, 1U), noun),
                     counted(cpu_count, noun), usable.text()),
              "Run fewer ranks on a host, or add --bind-to none or --oversubscribe.");
}

}  // namespace

Result<std::vector<IdSet>> bind_ranks(const BindingRequest& request, const Hardware& hardware,
                                      const IdSet& granted, const IdSet& ranks) {
  using enum OpenMpiBinding::Order;
  const OpenMpiBinding& rule = *request.open_mpi;
  if (ranks.overlaps(rule.unbound_ranks)) return std::vector<IdSet>(ranks.size());
  RANKRUN_ASSIGN(const std::vector<IdSet> listed, listed_cpus(request, hardware, granted));
  IdSet usable = listed.empty() ? granted : IdSet();
  for (const IdSet& cpus : listed) usable.add(cpus);
  if (rule.list_use == OpenMpiBinding::ListUse::kShared) return std::vector(ranks.size(), usable);
  if (rule.list_use == OpenMpiBinding::ListUse::kOneEach)
    return one_cpu_each(request, rule.is_version_5 ? listed : each_by_itself(usable), ranks.size());

  PlaceMaker maker(request, hardware, usable);
  const bool is_as_mapped = rule.order == kAsMapped || rule.order_level == Level::kNone;
  const auto order_units =
      is_as_mapped ? std::vector{usable} : units_within(hardware, rule.order_level, usable);
  std::vector<IdSet> all;
  for (const size_t count : ranks_of_each_program(rule, ranks)) {
    const auto places = maker.units().empty() ? std::nullopt : maker.next_program(count);
    if (!places && rule.is_required) return too_few_cpus(request, ranks.size(), maker.cpu_count(), usable);
    if (!places) return std::vector<IdSet>(ranks.size());
    const auto ordered = in_rank_order(*places, maker.units(), order_units, rule.order == kUnitsInTurn);
    all.insert(all.end(), ordered.begin(), ordered.end());
  }
  return all;
}

}  // namespace rankrun::plan::open_mpi
