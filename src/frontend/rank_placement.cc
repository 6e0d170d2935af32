#include "frontend/rank_placement.h"

#include <algorithm>

#include "frontend/mpiexec_placement.h"
#include "os/cgroup.h"
#include "os/hardware.h"
#include "os/host.h"
#include "plan/binding.h"
#include "starters/address_book.h"

namespace rankrun::frontend {
namespace {

// Where programs have hosts of their own, each is placed by itself.
Result<std::vector<plan::HostTurn>> turns_of_programs(const cli::Request& request, const HostLists& lists) {
  std::vector<plan::HostTurn> turns;
  for (size_t i = 0; i < request.programs.size(); ++i) {
    const plan::HostTable& list = lists.of_programs[i].hosts().empty() ? lists.of_job : lists.of_programs[i];
    RANKRUN_ASSIGN(const auto placement, plan::place(list.hosts(), {.total = request.programs[i].rank_count,
                                                                    .per_host = request.ranks_per_host,
                                                                    .mapping = {request.mapping.kind}}));
    for (Rank rank = 0; rank < placement.layout.size(); ++rank) {
      const plan::Host& host = placement.hosts[placement.layout.host_of(rank)];
      if (turns.empty() || turns.back().name != host.name) turns.push_back({host.name, 0});
      ++turns.back().ranks;
    }
  }
  return turns;
}

// Settles the order of ranks, where the way in which the hosts are listed decides it.
Result<> follow_order_of_lists(const cli::Request& request, const HostLists& lists,
                               plan::RankRequest& ranks) {
  std::vector<plan::HostTurn>& turns = ranks.mapping.turns;
  if (!lists.of_programs.empty()) {
    RANKRUN_ASSIGN(turns, turns_of_programs(request, lists));
    ranks.per_host.reset();
  }
  return {};
}

Result<std::optional<uint32_t>> total_ranks(const std::vector<cli::ProgramRequest>& programs) {
  uint64_t total = 0;
  for (const cli::ProgramRequest& program : programs) total += program.rank_count.value_or(0);
  if (total > plan::kMaxRanks)
    return fail(format("a job has at most {} ranks, not {}", plan::kMaxRanks, total));
  return total == 0 ? std::nullopt : std::optional<uint32_t>(total);
}

}  // namespace

Result<uint32_t> count_own_units(plan::Level level, bool only_usable) {
  RANKRUN_ASSIGN(const Hardware hardware, os::find_hardware());
  IdSet cpus;
  for (const IdSet& core : hardware.cores) cpus.add(core);
  if (!only_usable || hardware.is_foreign) return plan::units_within(hardware, level, cpus).size();
  return os::within_cpu_quota(plan::units_within(hardware, level, os::usable_cpus()).size());
}

Result<PlacedRanks> place_ranks(const cli::Request& request, const HostLists& lists,
                                plan::Inventory inventory) {
  plan::RankRequest ranks{
      .per_host = request.ranks_per_host, .mapping = request.mapping, .own_name = os::host_name()};
  RANKRUN_ASSIGN(ranks.total, total_ranks(request.programs));
  RANKRUN_TRY(follow_order_of_lists(request, lists, ranks));
  if (!inventory.scheduler.empty() && !ranks.mapping.turns.empty()) {
    starters::AddressBook book({inventory.hosts.begin(), inventory.hosts.end()});
    for (plan::HostTurn& turn : ranks.mapping.turns) turn.name = book.name_for(turn.name);
  }

  PlacedRanks placed;
  if (request.rounds) {
    RANKRUN_ASSIGN(placed.stated_universe, follow_rounds(request, lists, inventory, ranks));
  }
  const bool may_exceed_slots = request.oversubscribe || request.mapping.kind == plan::Mapping::Kind::kRounds;
  RANKRUN_ASSIGN(placed.job, plan::place_job(std::move(inventory), std::move(ranks), may_exceed_slots));
  return placed;
}

}  // namespace rankrun::frontend
