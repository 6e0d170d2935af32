#include "frontend/host_inventory.h"

#include <algorithm>
#include <utility>

#include "frontend/user_files.h"
#include "os/host.h"
#include "plan/rank_environment.h"
#include "policy/facts.h"
#include "starters/support.h"

namespace rankrun::frontend {
namespace {

Result<plan::HostTable> read_hosts(const std::vector<cli::HostSource>& sources, bool is_for_mpiexec = false) {
  plan::HostTable table;
  if (is_for_mpiexec) table.allow_hydras_forms();
  for (const cli::HostSource& source : sources) {
    if (source.is_file) {
      RANKRUN_ASSIGN(const std::string contents, read_user_file(source.text, plan::kMaxHostFileSize));
      RANKRUN_TRY(table.add_file(contents, printable(source.text)));
      continue;
    }
    const Result<> added = table.add_list(source.text);
    if (!added) return fail(located("--hosts", added.error()));
  }
  if (!sources.empty() && table.hosts().empty()) return fail("--hosts: no host is listed");
  return table;
}

// Every host of a list that some program uses. The job's own list counts once, however many use it.
Result<std::vector<plan::Host>> hosts_of_programs(const HostLists& lists) {
  plan::HostTable all;
  bool has_job_list = false;
  for (const plan::HostTable& own : lists.of_programs) {
    const bool uses_job_list = own.hosts().empty();
    if (uses_job_list && has_job_list) continue;
    has_job_list |= uses_job_list;
    for (const plan::Host& host : (uses_job_list ? lists.of_job : own).hosts()) {
      // Without a count it adds no slot, so that in an allocation the host keeps all that it was given.
      if (!host.slots_given && all.find(host.name) != nullptr) continue;
      RANKRUN_TRY(all.add(host));
    }
  }
  return all.hosts();
}

// The hosts of a list that names one for each rank, such as a rank file.
Result<std::vector<plan::Host>> hosts_of_turns(const std::vector<plan::HostTurn>& turns) {
  const auto is_relative = [](const plan::HostTurn& turn) { return turn.name.starts_with('+'); };
  plan::HostTable table;
  if (std::ranges::any_of(turns, is_relative)) return table.hosts();
  for (const plan::HostTurn& turn : turns) {
    if (table.find(turn.name) != nullptr) continue;
    RANKRUN_TRY(table.add({turn.name}));
  }
  return table.hosts();
}

Result<std::vector<plan::Host>> named_hosts(const cli::Request& request, const HostLists& lists) {
  if (!lists.of_programs.empty()) return hosts_of_programs(lists);
  if (lists.of_job.hosts().empty() && !request.open_mpi) return hosts_of_turns(request.mapping.turns);
  return lists.of_job.hosts();
}

// Whether the listed hosts are in the pool is for its client to check, which knows their aliases.
Result<plan::Inventory> inventory_in_pool(plan::Inventory pool, starters::LaunchContext context) {
  if (context.listed.empty()) return pool;
  RANKRUN_TRY(starters::unify_own_names(context));
  const std::vector<plan::InventoryHost> offered = std::exchange(pool.hosts, {});
  for (plan::Host& host : context.listed) {
    // As outside a pool, a host of an allocation has all its slots unless the list gives a count.
    if (!host.slots_given && !pool.scheduler.empty()) {
      const auto same = std::ranges::find_if(
          offered, [&](const plan::Host& each) { return starters::is_same_host(each.name, host.name); });
      if (same != offered.end()) host.slots = same->slots;
    }
    const uint32_t capacity = host.slots;
    pool.hosts.push_back({std::move(host), capacity});
  }
  return pool;
}

}  // namespace

Result<HostLists> read_host_lists(const cli::Request& request) {
  HostLists lists;
  RANKRUN_ASSIGN(lists.of_job,
                 read_hosts(request.hosts, request.mapping.kind == plan::Mapping::Kind::kRounds));
  const auto has_own_list = [](const cli::ProgramRequest& program) { return !program.hosts.empty(); };
  if (std::ranges::none_of(request.programs, has_own_list)) return lists;
  for (const cli::ProgramRequest& program : request.programs) {
    RANKRUN_ASSIGN(lists.of_programs.emplace_back(), read_hosts(program.hosts));
  }
  return lists;
}

Result<ResolvedHosts> resolve_hosts(const cli::Request& request, const Environment& caller,
                                    const HostLists& lists, const plan::Inventory* pool,
                                    std::vector<std::string>& notes) {
  starters::LaunchContext context{caller, {}, request.ssh_command, os::host_name()};
  context.starter_arguments = request.starter_arguments;
  RANKRUN_ASSIGN(context.listed, named_hosts(request, lists));
  ResolvedHosts resolved;
  if (pool != nullptr) {
    RANKRUN_ASSIGN(resolved.inventory, inventory_in_pool(*pool, std::move(context)));
    return resolved;
  }
  plan::apply_edits(context.environment, request.allocation_edits);
  // The other launchers pay it no heed.
  context.follows_job_distribution =
      request.dialect.empty() && !request.is_mapping_given && !request.is_for_pool;
  context.wants_cpu_counts = request.is_for_pool || policy::needs_inquiry(request.policy.input.rules);
  context.keeps_ssh_to_allocation = !request.open_mpi || !request.open_mpi->ignores_allocation;
  const bool is_confined_to_own_host = !context.keeps_ssh_to_allocation && context.listed.empty();
  if (request.starter == "join" && !request.join.index)
    return fail("--starter join is for rankrun itself",
                "A pool has to reach its hosts by ssh or through a scheduler.");
  const std::string starter = is_confined_to_own_host ? "local" : request.starter;
  RANKRUN_ASSIGN(starters::Choice choice, starters::Choice::make(std::move(context), starter, notes));
  RANKRUN_ASSIGN(resolved.inventory, choice.inventory());
  resolved.starter = std::make_shared<const starters::Choice>(std::move(choice));
  return resolved;
}

}  // namespace rankrun::frontend
