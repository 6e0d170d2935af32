#include "frontend/rank_placement.h"

#include <algorithm>

#include "frontend/user_files.h"
#include "os/hardware.h"
#include "os/host.h"
#include "plan/binding.h"

namespace rankrun::frontend {
namespace {

Result<plan::HostTable> read_hosts(const std::vector<cli::HostSource>& sources) {
  plan::HostTable table;
  for (const cli::HostSource& source : sources) {
    for (const plan::Host& host : source.known) {
      RANKRUN_TRY(table.add(host));
    }
    if (source.is_file) {
      RANKRUN_ASSIGN(const std::string contents, read_user_file(source.text, plan::kMaxHostFileSize));
      RANKRUN_TRY(table.add_file(contents, printable(source.text)));
    } else if (const auto added = table.add_list(source.text); !added) {
      return fail(located("--hosts", added.error()));
    }
  }
  if (!sources.empty() && table.hosts().empty()) return fail("--hosts: no host is listed");
  return table;
}

// Where programs have hosts of their own, each is placed by itself.
Result<std::vector<plan::HostTurn>> turns_of_programs(const cli::Request& request,
                                                      plan::HostTable& all_hosts) {
  std::vector<plan::HostTurn> turns;
  for (const cli::ProgramRequest& program : request.programs) {
    RANKRUN_ASSIGN(const auto own, read_hosts(program.hosts.empty() ? request.hosts : program.hosts));
    RANKRUN_ASSIGN(const auto placement, plan::place(own.hosts(), {.total = program.rank_count,
                                                                   .per_host = request.ranks_per_host,
                                                                   .mapping = {request.mapping.kind}}));
    for (Rank rank = 0; rank < placement.layout.size(); ++rank) {
      const plan::Host& host = placement.hosts[placement.layout.host_of(rank)];
      if (all_hosts.find(host.name) == nullptr) {
        RANKRUN_TRY(all_hosts.add({host.name, host.user}));
      }
      if (turns.empty() || turns.back().name != host.name) turns.push_back({host.name, 0});
      ++turns.back().ranks;
    }
  }
  return turns;
}

// Also settles the order of ranks, where the way in which the hosts are listed decides it.
Result<std::vector<plan::Host>> listed_hosts(const cli::Request& request, plan::RankRequest& ranks) {
  std::vector<plan::HostTurn>& turns = ranks.mapping.turns;
  if (std::ranges::any_of(request.programs, [](const auto& program) { return !program.hosts.empty(); })) {
    plan::HostTable table;
    RANKRUN_ASSIGN(turns, turns_of_programs(request, table));
    ranks.per_host.reset();
    return table.hosts();
  }
  RANKRUN_ASSIGN(plan::HostTable table, read_hosts(request.hosts));
  const auto is_relative = [](const plan::HostTurn& turn) { return turn.name.starts_with('+'); };
  if (request.hosts.empty() && std::ranges::none_of(turns, is_relative)) {
    for (const plan::HostTurn& turn : turns) {
      if (table.find(turn.name) != nullptr) continue;
      RANKRUN_TRY(table.add({turn.name}));
    }
  }
  if (ranks.mapping.kind == plan::Mapping::Kind::kRounds && turns.empty()) {
    turns = table.turns();
    if (turns.size() == table.hosts().size()) turns.clear();  // no host comes twice
  }
  return table.hosts();
}

Result<std::optional<uint32_t>> total_ranks(const std::vector<cli::ProgramRequest>& programs) {
  uint64_t total = 0;
  for (const cli::ProgramRequest& program : programs) total += program.rank_count.value_or(0);
  if (total > plan::kMaxRanks)
    return fail(format("a job has at most {} ranks, not {}", plan::kMaxRanks, total));
  return total == 0 ? std::nullopt : std::optional<uint32_t>(total);
}

Result<uint32_t> count_own_units(plan::Level level, bool only_usable) {
  RANKRUN_ASSIGN(const Hardware hardware, os::find_hardware());
  IdSet cpus;
  for (const IdSet& core : hardware.cores) cpus.add(core);
  if (only_usable && !hardware.is_foreign) cpus = os::usable_cpus();
  return plan::units_within(hardware, level, cpus).size();
}

// Whether the slots of hosts that have no count make a difference.
bool depends_on_default_slots(const std::vector<plan::Host>& listed, const plan::RankRequest& ranks) {
  if (ranks.per_host || !ranks.mapping.turns.empty() || (ranks.total && listed.size() <= 1)) return false;
  return listed.empty() || !std::ranges::all_of(listed, &plan::Host::slots_given);
}

// An agent would take gigabytes to find out that it cannot open enough files for so many.
Result<> check_ranks_per_host(const plan::Placement& placement) {
  constexpr size_t kMaxRanksPerHost = size_t{1} << 18;
  if (placement.layout.size() <= kMaxRanksPerHost) return {};
  const std::vector<IdSet> ranks = placement.layout.ranks_by_node();
  for (size_t node = 0; node < ranks.size(); ++node) {
    if (ranks[node].size() <= kMaxRanksPerHost) continue;
    return fail(format("{} ranks would run on {}, and the limit for a host is {}", ranks[node].size(),
                       placement.hosts[node].name, kMaxRanksPerHost),
                "Lower -n, or add hosts.");
  }
  return {};
}

}  // namespace

Result<PlacedRanks> place_ranks(const cli::Request& request, const Environment& caller,
                                std::vector<std::string>& notes) {
  plan::RankRequest ranks{
      .per_host = request.ranks_per_host, .mapping = request.mapping, .own_name = os::host_name()};
  RANKRUN_ASSIGN(ranks.total, total_ranks(request.programs));
  starters::LaunchContext context{caller, {}, request.ssh_command, ranks.own_name};
  RANKRUN_ASSIGN(context.listed, listed_hosts(request, ranks));
  for (const plan::VariableEdit& edit : request.allocation_edits) {
    context.environment.unset(edit.name);
    if (edit.value) context.environment.set(edit.name, *edit.value);
  }
  uint32_t assumed_units = 0;
  if (request.counts_ranks_per_unit) {
    RANKRUN_ASSIGN(assumed_units, count_own_units(request.binding.spread, false));
    ranks.per_host =
        std::min<uint64_t>(uint64_t{assumed_units} * request.binding.spread_run, plan::kMaxRanks);
  }
  const bool counts_slots =
      request.slot_unit != plan::Level::kNone && depends_on_default_slots(context.listed, ranks);
  const bool is_here = context.listed.empty();
  RANKRUN_ASSIGN(starters::Choice choice, starters::Choice::make(std::move(context), request.starter, notes));
  if (counts_slots && choice.scheduler_name().empty()) {
    RANKRUN_ASSIGN(const uint32_t units, count_own_units(request.slot_unit, is_here));
    ranks.default_slots = std::max(units / std::max(request.binding.cpus_per_rank, 1U), 1U);
  }
  const bool exceeds_slots = request.oversubscribe || request.mapping.kind == plan::Mapping::Kind::kRounds;
  RANKRUN_ASSIGN(plan::Placement placement, choice.place(std::move(ranks), exceeds_slots));
  RANKRUN_TRY(check_ranks_per_host(placement));
  return PlacedRanks{std::move(choice), std::move(placement), assumed_units};
}

}  // namespace rankrun::frontend
