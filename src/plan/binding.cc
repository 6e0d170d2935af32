#include "plan/binding.h"

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "plan/mpiexec_binding.h"
#include "plan/open_mpi_binding.h"

namespace rankrun::plan {
namespace {

IdSet union_of(const std::vector<IdSet>& sets) {
  IdSet all;
  for (const IdSet& set : sets) all.add(set);
  return all;
}

// The cores, or the hardware threads, that are handed out. Each goes to one rank until none is left.
class CpuPool {
 public:
  explicit CpuPool(std::vector<IdSet> cpus) : cpus_(std::move(cpus)), taken_(cpus_.size()) {}

  size_t size() const { return cpus_.size(); }
  size_t free_in(const IdSet& region) const {
    size_t count = 0;
    for (size_t i = 0; i < size(); ++i) count += is_free_in(i, region) ? 1 : 0;
    return count;
  }
  // Empty if `region` has too few left. The first `skipped` free ones are passed over.
  IdSet take(size_t count, const IdSet& region, size_t skipped = 0) {
    IdSet chosen;
    if (free_in(region) < skipped + count) return chosen;
    for (size_t i = 0, seen = 0; seen < skipped + count; ++i) {
      if (!is_free_in(i, region)) continue;
      ++seen;
      if (seen <= skipped) continue;
      taken_[i] = true;
      chosen.add(cpus_[i]);
    }
    return chosen;
  }
  void release_all() { taken_.assign(size(), false); }

 private:
  bool is_free_in(size_t index, const IdSet& region) const {
    return !taken_[index] && cpus_[index].overlaps(region);
  }

  std::vector<IdSet> cpus_;
  std::vector<bool> taken_;
};

Result<IdSet> cpus_of_pick(const CorePick& pick, const Hardware& hardware) {
  if (pick.socket && *pick.socket >= hardware.sockets.size()) {
    return fail(format("socket {} was asked for, and the host has {}", *pick.socket,
                       counted(hardware.sockets.size(), "socket")));
  }
  const IdSet region = pick.socket ? hardware.sockets[*pick.socket] : union_of(hardware.cores);
  const auto cores = units_within(hardware, pick.counts_threads ? Level::kThread : Level::kCore, region);
  if (pick.cores.empty()) return union_of(cores);
  if (pick.cores.ranges().back().end > cores.size()) {
    return fail(format("core {} was asked for, and the {} has {}", pick.cores.ranges().back().end - 1,
                       pick.socket ? "socket" : "host", counted(cores.size(), "core")),
                "Cores are counted from 0.");
  }
  IdSet cpus;
  for (const uint32_t position : pick.cores.ids()) cpus.add(cores[position]);
  return cpus;
}

class CpuAssigner {
 public:
  // `near` has a set for each rank: the CPUs near its GPUs, or an empty one.
  CpuAssigner(const BindingRequest& request, const Hardware& hardware, IdSet granted, std::vector<IdSet> near)
      : request_(request),
        hardware_(hardware),
        granted_(std::move(granted)),
        near_(std::move(near)),
        by_thread_(request.counts_threads || request.level == Level::kThread),
        width_(std::max(request.cpus_per_rank, 1U)),
        pool_(units_within(hardware, by_thread_ ? Level::kThread : Level::kCore, granted_)) {
    for (IdSet& cpus : near_) cpus = cpus.overlaps(granted_) ? cpus.common(granted_) : granted_;
  }

  Result<std::vector<IdSet>> assign(const IdSet& ranks) {
    if (!request_.listed.empty()) return as_listed(ranks);
    const bool by_gpus = !request_.level && request_.gpus_per_rank > 0;
    if (by_gpus && request_.cpus_per_rank == 0) return shares_of_near_cpus();
    const Level level = request_.level.value_or(!by_gpus     ? Level::kNone
                                                : by_thread_ ? Level::kThread
                                                             : Level::kCore);
    if (level == Level::kNone) return std::vector(near_.size(), granted_);
    RANKRUN_TRY(check_room(level));
    std::vector<IdSet> cpus = request_.spread != Level::kNone && request_.gpus_per_rank == 0 ? dealt()
                              : level > Level::kCore                                         ? spaced()
                                                                                             : packed();
    const auto units = units_within(hardware_, level, granted_);
    for (IdSet& own : cpus) {
      for (const IdSet& unit : units) {
        if (unit.overlaps(own)) own.add(unit);
      }
    }
    return cpus;
  }

 private:
  Result<> check_room(Level level) const {
    // Ranks that are bound to something wider than a core share it anyway.
    const bool may_share = request_.may_share || (level > Level::kCore && request_.cpus_per_rank == 0);
    if (uint64_t{width_} * (may_share ? 1 : near_.size()) <= pool_.size()) return {};
    const std::string_view noun = by_thread_ ? "hardware thread" : "core";
    return fail(format("{} with {} each cannot be bound: the job has {} there (CPUs {})",
                       counted(near_.size(), "rank"), counted(width_, noun), counted(pool_.size(), noun),
                       granted_.text()),
                width_ > pool_.size() ? "Ask for fewer CPUs for each rank."
                                      : "Run fewer ranks on a host, or let them share with --oversubscribe.");
  }

  Result<std::vector<IdSet>> as_listed(const IdSet& ranks) const {
    std::vector<IdSet> cpus;
    for (const Rank rank : ranks.ids()) {
      const CpuChoice& choice =
          request_.listed[(request_.listed_by_rank ? rank : cpus.size()) % request_.listed.size()];
      IdSet asked = choice.cpus;
      bool is_granted = asked.common(granted_) == asked;
      for (const CorePick& pick : choice.picks) {
        RANKRUN_ASSIGN(const IdSet picked, cpus_of_pick(pick, hardware_));
        is_granted &= picked.overlaps(granted_);
        asked.add(picked);
      }
      if (!is_granted) {
        return fail(format("CPUs {} were asked for rank {}, and the job has CPUs {} there", asked.text(),
                           rank, granted_.text()));
      }
      cpus.push_back(asked.common(granted_));
    }
    return cpus;
  }

  // Those with the least choice go first. If there are more ranks than CPUs, the last float over theirs.
  std::vector<IdSet> shares_of_near_cpus() {
    std::vector<size_t> waiting(near_.size());
    std::iota(waiting.begin(), waiting.end(), 0);
    std::ranges::sort(waiting, {}, [&](size_t rank) { return std::pair(near_[rank].size(), rank); });
    std::vector<IdSet> cpus(near_.size());
    for (auto next = waiting.begin(); next != waiting.end(); ++next) {
      const IdSet& near = near_[*next];
      const auto rivals =
          std::count_if(next, waiting.end(), [&](size_t rank) { return near_[rank] == near; });
      const size_t free = std::min(pool_.free_in(near), free_beyond(waiting.end() - next - rivals));
      cpus[*next] = pool_.take(std::max<size_t>(free / rivals, 1), near);
      if (cpus[*next].empty()) cpus[*next] = pool_.take(1, granted_);
      if (cpus[*next].empty()) cpus[*next] = near;
    }
    return cpus;
  }

  size_t free_beyond(size_t reserved) const {
    const size_t free = pool_.free_in(granted_);
    return free - std::min(free, reserved);
  }

  IdSet take_anywhere(const IdSet& preferred) {
    if (pool_.free_in(granted_) < width_) pool_.release_all();
    const IdSet cpus = pool_.take(width_, preferred);
    return cpus.empty() ? pool_.take(width_, granted_) : cpus;
  }

  // Ranks that fit near their GPUs are served first, so that the others cannot take their places.
  std::vector<IdSet> packed() {
    std::vector<IdSet> cpus;
    cpus.reserve(near_.size());
    for (const IdSet& near : near_) cpus.push_back(pool_.take(width_, near));
    for (size_t rank = 0; rank < cpus.size(); ++rank) {
      if (cpus[rank].empty()) cpus[rank] = take_anywhere(near_[rank]);
    }
    return cpus;
  }

  // At even distances, so that every unit gets its share of consecutive ranks.
  std::vector<IdSet> spaced() {
    std::vector<IdSet> cpus;
    for (auto next = near_.begin(); next != near_.end(); ++next) {
      pool_.release_all();
      const IdSet& region = pool_.free_in(*next) >= width_ ? *next : granted_;
      const size_t room = pool_.free_in(region);
      const size_t start = std::count(near_.begin(), next, *next) * room / std::ranges::count(near_, *next);
      cpus.push_back(pool_.take(width_, region, std::min(start, room - width_)));
    }
    return cpus;
  }

  std::vector<IdSet> dealt() {
    const auto units = units_within(hardware_, request_.spread, granted_);
    std::vector<IdSet> cpus(near_.size());
    for (size_t rank = 0; rank < cpus.size(); ++rank) {
      const size_t turn = rank / request_.spread_run;
      for (size_t tried = 0; tried < units.size() && cpus[rank].empty(); ++tried)
        cpus[rank] = pool_.take(width_, units[(turn + tried) % units.size()]);
      if (cpus[rank].empty()) cpus[rank] = take_anywhere(units[turn % units.size()]);
    }
    return cpus;
  }

  const BindingRequest& request_;
  const Hardware& hardware_;
  IdSet granted_;
  std::vector<IdSet> near_;
  bool by_thread_;
  uint32_t width_;
  CpuPool pool_;
};

IdSet memory_nodes_near(const IdSet& cpus, const Hardware& hardware) {
  IdSet nodes;
  for (size_t i = 0; i < hardware.numa_nodes.size(); ++i) {
    if (hardware.numa_nodes[i].overlaps(cpus)) nodes.add(hardware.numa_numbers[i]);
  }
  return nodes;
}

Result<IdSet> usable_part(const BindingRequest& request, const Hardware& hardware, const IdSet& granted) {
  RANKRUN_ASSIGN(const IdSet wanted, cpus_of_pick({.cores = request.only_cores}, hardware));
  if (!wanted.overlaps(granted))
    return fail(
        format("CPUs {} were asked for, and the job has CPUs {} there", wanted.text(), granted.text()));
  const size_t units = units_within(hardware, request.spread, union_of(hardware.cores)).size();
  if (request.assumed_units > 0 && units != request.assumed_units) {
    return fail(
        format("ranks were counted for each {} of the launch host, which has {}, and this host has {}",
               name_of(request.spread), request.assumed_units, units),
        "Give the number of ranks for each host instead.");
  }
  return wanted.common(granted);
}

// Those of a level that the hardware lacks are stood in for by cores or by sockets.
const std::vector<IdSet>& units_of_level(const Hardware& hardware, Level level) {
  const auto either = [](const auto& own, const auto& other) -> const auto& {
    return own.empty() ? other : own;
  };
  if (level <= Level::kCore) return either(hardware.cores, hardware.sockets);
  if (level == Level::kL1) return either(hardware.l1_caches, hardware.cores);
  if (level == Level::kL2) return either(hardware.l2_caches, hardware.cores);
  if (level == Level::kL3) return either(hardware.l3_caches, hardware.sockets);
  if (level == Level::kNuma) return either(hardware.numa_nodes, hardware.sockets);
  return level == Level::kDie ? either(hardware.dies, hardware.sockets) : hardware.sockets;
}

// Replaces what the ranks of a host have by what PALS's lists name for them.
void apply_listed_resources(const MpiexecBinding& lists, std::vector<RankResources>& all_resources) {
  for (size_t rank = 0; rank < all_resources.size(); ++rank) {
    RankResources& resources = all_resources[rank];
    if (!lists.memory_nodes.empty())
      resources.memory_nodes = lists.memory_nodes[rank % lists.memory_nodes.size()];
    if (lists.gpus.empty()) continue;
    const std::vector<std::string_view> names = split(lists.gpus[rank % lists.gpus.size()], ',');
    resources.gpus.assign(names.begin(), names.end());
  }
}

}  // namespace

std::vector<IdSet> units_within(const Hardware& hardware, Level level, const IdSet& granted) {
  if (level == Level::kMachine) return {granted};
  std::vector<IdSet> units;
  for (const IdSet& unit : units_of_level(hardware, level)) {
    IdSet part = unit.common(granted);
    if (level == Level::kThread) {
      for (const uint32_t cpu : part.ids()) units.push_back(IdSet::of(cpu));
    } else if (!part.empty()) {
      units.push_back(std::move(part));
    }
  }
  if (units.empty() && level > Level::kCore) units.push_back(granted);
  return units;
}

Result<std::vector<RankResources>> assign_resources(const BindingRequest& request, const Hardware& hardware,
                                                    const IdSet& granted, const GpuList& gpus,
                                                    const IdSet& ranks) {
  RANKRUN_ASSIGN(const IdSet usable, usable_part(request, hardware, granted));
  RANKRUN_ASSIGN(const auto devices, share_gpus(request, gpus, usable, ranks.size()));
  std::vector<RankResources> all_resources(ranks.size());
  std::vector<IdSet> near(all_resources.size());
  for (size_t rank = 0; rank < all_resources.size(); ++rank) {
    for (const GpuList::Device* device : devices[rank]) {
      all_resources[rank].gpus.push_back(device->name);
      near[rank].add(device->cpus);
    }
  }
  std::vector<IdSet> cpus(all_resources.size());
  if (request.open_mpi) {
    RANKRUN_ASSIGN(cpus, open_mpi::bind_ranks(request, hardware, usable, ranks));
  } else if (request.mpiexec.binds_cpus()) {
    RANKRUN_ASSIGN(cpus, mpiexec_cpus(request.mpiexec, hardware, usable, ranks.size()));
  } else if (request.binds_cpus()) {
    RANKRUN_ASSIGN(cpus, CpuAssigner(request, hardware, usable, std::move(near)).assign(ranks));
  }
  for (size_t rank = 0; rank < all_resources.size(); ++rank) {
    all_resources[rank].cpus = cpus[rank];
    if (request.memory != MemoryBinding::kNone)
      all_resources[rank].memory_nodes =
          memory_nodes_near(cpus[rank].empty() ? usable : cpus[rank], hardware);
  }
  apply_listed_resources(request.mpiexec, all_resources);
  return all_resources;
}

}  // namespace rankrun::plan
