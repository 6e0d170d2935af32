#include "frontend/launch_plan.h"

#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>

#include "cli/mpiexec_binding.h"
#include "cli/program_rules.h"
#include "frontend/copy_list.h"
#include "frontend/mpir_symbols.h"
#include "frontend/open_mpi_placement.h"
#include "frontend/outputs.h"
#include "frontend/rank_placement.h"
#include "job/moved_job.h"
#include "os/files.h"
#include "os/host.h"
#include "os/limits.h"
#include "os/terminal.h"
#include "plan/gpus.h"
#include "plan/placement.h"
#include "ranks/input_file.h"
#include "starters/choice.h"
#include "wire/channel.h"

namespace rankrun::frontend {
namespace {

// Even a program that is to inherit nothing must be found, and know its user, its scheduler's job and which
// GPUs are its own.
constexpr auto kAlwaysInherited =
    std::to_array<std::string_view>({"PATH", "HOME", "USER", "LOGNAME", "SHELL", "SLURM*",
                                     "*_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"});

Result<plan::Program> describe_program(const cli::ProgramRequest& own, const cli::ProgramRequest& shared,
                                       uint32_t rank_count, const Environment& caller) {
  const std::string& directory = own.directory.empty() ? shared.directory : own.directory;
  plan::Program program{own.arguments, directory, {}, rank_count};
  if (!directory.starts_with('/')) {
    RANKRUN_ASSIGN(const std::string here, os::current_directory(caller.get("PWD")));
    program.directory = directory.empty() ? here : os::resolve_path(here, directory);
  }
  if (const auto& inherited = own.inherited ? own.inherited : shared.inherited) {
    for (const std::string& entry : caller.entries()) {
      const std::string_view name = Environment::name_of(entry);
      if (!matches_any(*inherited, name) && !matches_any(kAlwaysInherited, name))
        program.edits.push_back({std::string(name), std::nullopt});
    }
  }
  if (!directory.empty()) program.edits.push_back({"PWD", program.directory});
  for (const auto* edits : {&shared.edits, &own.edits})
    program.edits.insert(program.edits.end(), edits->begin(), edits->end());
  return program;
}

// The programs that have no count share equally what the others leave of `total`.
uint32_t ranks_without_count(const std::vector<cli::ProgramRequest>& programs, uint32_t total) {
  uint32_t sharers = 0;
  for (const cli::ProgramRequest& program : programs) {
    total -= program.rank_count.value_or(0);
    if (!program.rank_count) ++sharers;
  }
  return total / std::max(sharers, 1U);
}

Result<> describe_programs(const cli::Request& request, const Environment& caller, plan::JobSpec& spec) {
  std::vector<cli::ProgramRequest> by_rule;
  if (!request.program_rules.empty()) {
    RANKRUN_ASSIGN(by_rule, cli::apply_program_rules(request.program_rules, request.programs.front(),
                                                     spec.layout.size()));
  }
  const uint32_t default_count = ranks_without_count(request.programs, spec.layout.size());
  cli::JobSize size;  // again, since each program now gets a copy of what they share
  for (const cli::ProgramRequest& program : by_rule.empty() ? request.programs : by_rule) {
    RANKRUN_ASSIGN(
        spec.programs.emplace_back(),
        describe_program(program, request.every_program, program.rank_count.value_or(default_count), caller));
    RANKRUN_TRY(size.add_program(program.arguments, spec.programs.back().directory));
    RANKRUN_TRY(size.add_edits(spec.programs.back().edits));
  }
  return {};
}

Result<> describe_copies(const cli::Request& request, const Environment& caller, plan::JobSpec& spec) {
  if (!request.copies.is_wanted()) return {};
  spec.copies = request.copies;
  RANKRUN_ASSIGN(spec.copies.directory, os::current_directory(caller.get("PWD")));
  const auto names_directory = [](const cli::ProgramRequest& program) { return !program.directory.empty(); };
  if (std::ranges::any_of(request.programs, names_directory)) spec.copies.runs_in_folder = false;
  return check_copy_sources(spec);
}

plan::BindingRequest describe_binding(const cli::Request& request, const TreePlan& launch) {
  plan::BindingRequest binding = request.binding;
  // In a pool it is the pool that counts the slots, and a job's ranks share the CPUs of those that it gets.
  binding.may_share |= request.oversubscribe || launch.hosts.starter == nullptr;
  binding.describe = request.dry_run;
  return binding;
}

// Hosts that have the same "binding=" share one entry.
Result<std::vector<plan::BindingOfHosts>> bindings_of_hosts(const cli::Request& request,
                                                            const plan::Inventory& inventory) {
  std::vector<plan::BindingOfHosts> bindings;
  if (!request.hydra_guides) return bindings;
  std::map<std::string_view, IdSet> hosts_by_text;
  for (HostId id = 0; id < inventory.hosts.size(); ++id) {
    if (!inventory.hosts[id].binding.empty()) hosts_by_text[inventory.hosts[id].binding].add(id);
  }
  for (const auto& [text, hosts] : hosts_by_text) {
    Result<plan::BindingOfHosts> binding = cli::mpiexec::read_host_binding(*request.hydra_guides, text);
    if (!binding) return fail(located("binding= of " + inventory.hosts[hosts.first()].name, binding.error()));
    binding->hosts = hosts;
    bindings.push_back(std::move(*binding));
  }
  return bindings;
}

// As under xargs and in batch scripts.
bool has_null_input() {
  const auto input = os::file_status(STDIN_FILENO);
  return input && S_ISCHR(input->st_mode) && input->st_rdev == makedev(1, 3);
}

Result<> describe_input(const cli::InputChoice& input, const std::optional<plan::HostFacts>& own_host,
                        plan::JobSpec& spec) {
  if (input.kind == cli::InputChoice::Kind::kNone) return {};
  if (input.rank >= spec.layout.size()) {
    return fail(
        format("--stdin names rank {}, and the job has {}", input.rank, counted(spec.layout.size(), "rank")));
  }
  if (has_null_input()) return {};  // which saves a thread, and a round trip to the host
  plan::Streams& streams = spec.streams;
  streams.input_file = ranks::describe_input_file(STDIN_FILENO);
  streams.input_ranks = input.kind == cli::InputChoice::Kind::kAll ? IdSet::between(0, spec.layout.size())
                                                                   : IdSet::of(input.rank);
  streams.input_ranks.add(input.others);
  // Inherited, input that the rank does not read is left for the next command. A terminal cannot be, since
  // ranks are not in its foreground.
  streams.input_inherited = streams.input_ranks.size() == 1 && own_host &&
                            spec.layout.host_of(input.rank) == own_host->id && !os::is_terminal(STDIN_FILENO);
  return {};
}

IdSet spares_of(const plan::Inventory& inventory) {
  const auto count = static_cast<HostId>(inventory.hosts.size());
  return IdSet::between(count - static_cast<HostId>(inventory.spares.size()), count);
}

Result<> describe_resilience(const cli::Request& request, const plan::Inventory& inventory,
                             plan::JobSpec& spec) {
  spec.restarts = request.restarts.restarts;
  spec.spares = spares_of(inventory);
  if (request.tells_of_deaths && request.keep_going) spec.tolerance = plan::Tolerance::kHydra;
  if (request.is_fault_tolerant) spec.tolerance = plan::Tolerance::kUlfm;
  if (spec.restarts > 0 || request.is_fault_tolerant)
    spec.strict_timeout =
        request.is_lost_timeout_chosen ? request.tree.lost_timeout : plan::kUsualStrictTimeout;
  const size_t host_count = spec.layout.hosts().size();
  if (request.restarts.least_hosts > host_count)
    return fail(format("--min-hosts is {}, and the job begins with {}", *request.restarts.least_hosts,
                       counted(host_count, "host")));
  return {};
}

Result<plan::JobSpec> describe_job(const cli::Request& request, const Environment& caller,
                                   plan::Layout layout, const TreePlan& launch) {
  plan::JobSpec spec = new_job(request, caller);
  spec.binding = describe_binding(request, launch);
  job::set_layout(spec, std::move(layout), launch.names);
  const plan::Inventory& inventory = launch.hosts.inventory;
  spec.universe_size = std::max(spec.layout.size(), inventory.total_capacity());
  spec.starter = inventory.starter;
  spec.tells_host_name = request.tells_host_name;
  if (request.umask) spec.inherited.umask = *request.umask;
  if (!request.memory_kinds.empty())
    spec.preset_keys.push_back({"PMI_mpi_memory_alloc_kinds", request.memory_kinds});
  spec.scheduler = inventory.scheduler;
  spec.node_variables = inventory.node_variables;

  spec.only_inspect = request.dry_run || !request.policy.explained.empty();
  spec.takes_backtrace = request.diagnosis.backtrace;
  spec.is_held = request.diagnosis.hold || MPIR_being_debugged != 0;
  spec.keeps_records = request.verbose || request.is_in_sweep || !request.diagnosis.report_file.empty();
  RANKRUN_TRY(describe_resilience(request, inventory, spec));
  RANKRUN_ASSIGN(spec.binding.of_hosts, bindings_of_hosts(request, inventory));
  RANKRUN_TRY(describe_programs(request, caller, spec));
  RANKRUN_TRY(describe_copies(request, caller, spec));
  if (spec.binding.gpus_per_rank > 0) {
    RANKRUN_TRY(plan::take_device_lists(spec));
  } else if (spec.starter == "slurm" && (request.dialect.empty() || request.dialect == "srun")) {
    // Under the other launchers, every rank sees all the job's GPUs.
    spec.binding.follows_slurm_gpus = !plan::edits_device_list(spec);
  }
  RANKRUN_TRY(describe_input(request.input, launch.own_host, spec));
  describe_outputs(request, spec.streams);
  // A job that outlasts its sweep has no result, and will be run again.
  if (!request.is_in_sweep && (!spec.scheduler.empty() || launch.hosts.starter == nullptr))
    spec.streams.rescue = rescue_files(request);
  return spec;
}

// Completes a setup whose targets lack only their handles.
Result<> describe_start(const starters::Choice& starter, const std::vector<std::string>& earlier_command,
                        links::TreeSetup& tree) {
  std::vector<plan::Host> hosts;
  hosts.reserve(tree.below.size());
  for (const plan::AgentTarget& target : tree.below) hosts.push_back({target.name, target.user});
  RANKRUN_ASSIGN(starters::Start start, starter.prepare_start(hosts, earlier_command));
  for (plan::AgentTarget& target : tree.below) {
    if (const auto handle = start.handles.find(target.name); handle != start.handles.end()) {
      target.handle = handle->second;
    } else {
      target.handle = target.user.empty() ? target.name : target.user + "@" + target.name;
    }
  }
  tree.key = os::random_bytes(wire::kKeySize);
  tree.settings.method = std::move(start.method);
  tree.starter_environment = std::move(start.environment);
  return settle_agent_path(tree.settings);
}

Result<TreePlan> plan_tree(ResolvedHosts hosts, IdSet wanted, const cli::Request& request) {
  wanted.add(spares_of(hosts.inventory));
  plan::TreeSettings settings = request.tree;
  // Flat, so that a lost host takes no other's ranks with it.
  if (request.is_fault_tolerant && !request.is_fanout_chosen) settings.fanout = kMaxHosts;
  AgentPlan agents;
  if (hosts.starter != nullptr) {
    RANKRUN_ASSIGN(agents, plan_agents(hosts, wanted, settings));
  }
  job::HostNames names(hosts.inventory.names());
  // A pod's own name need not be one that the others can look up.
  if (agents.own_host && !request.join.first_host.empty())
    names.set_address(agents.own_host->id, request.join.first_host);
  return TreePlan{std::move(agents), std::move(hosts), std::move(names)};
}

std::string summary_of(const plan::JobSpec& spec) {
  return format("job {}: {} on {}", spec.id, counted(spec.layout.size(), "rank"), spec.host_names);
}

Result<LaunchPlan> make_open_mpi_plan(cli::Request request, const Environment& caller,
                                      const plan::Inventory* pool, std::vector<std::string>& notes) {
  RANKRUN_ASSIGN(OpenMpiPlacement placed, place_as_open_mpi(request, caller, pool, notes));
  request.binding = std::move(placed.binding);
  RANKRUN_ASSIGN(TreePlan tree, plan_tree(std::move(placed.hosts), placed.layout.hosts(), request));
  RANKRUN_ASSIGN(plan::JobSpec spec, describe_job(request, caller, std::move(placed.layout), tree));
  notes.push_back(summary_of(spec));
  return LaunchPlan{std::move(tree), Shared(std::move(spec))};
}

}  // namespace

Result<> settle_agent_path(plan::TreeSettings& settings) {
  if (settings.agent_path.starts_with('-'))
    return fail("--agent-path needs a path, not " + in_quotes(settings.agent_path));
  if (settings.agent_path.empty()) {
    RANKRUN_ASSIGN(settings.agent_path, os::own_executable());
  }
  return {};
}

plan::Inheritance inheritance_from(const Environment& caller) {
  plan::Inheritance inherited{caller, os::own_umask(), {}, std::string(caller.get("USER").value_or(""))};
  for (const os::LimitKind& kind : os::limit_kinds())
    inherited.limits.push_back({kind.resource, os::initial_limit(kind.resource)});
  return inherited;
}

std::string new_fabric_key() { return to_hex(os::random_bytes(16)).insert(16, "-"); }

plan::JobSpec new_job(const cli::Request& request, const Environment& caller) {
  return {.id = to_hex(os::random_bytes(4)),
          .inherited = inheritance_from(caller),
          .policy = request.policy.input,
          .fabric_key = new_fabric_key(),
          .grace = request.grace,
          .conventions = request.conventions,
          .keep_going = request.keep_going,
          .keep_strays = request.keep_strays};
}

Result<AgentPlan> plan_agents(const ResolvedHosts& hosts, const IdSet& wanted,
                              const plan::TreeSettings& settings,
                              const std::vector<std::string>& earlier_command) {
  AgentPlan agents{.tree = {.settings = settings, .is_root = true}};
  for (const HostId id : wanted.ids()) {
    const plan::InventoryHost& host = hosts.inventory.hosts.at(id);
    if (host.is_own) {
      agents.own_host = plan::HostFacts{.id = id,
                                        .name = host.name,
                                        .cpus = os::usable_cpus(),
                                        .slot_cpus = host.slot_cpus,
                                        .scheduled_cpus = host.scheduled_cpus};
    } else {
      agents.tree.below.push_back({.id = id,
                                   .name = host.name,
                                   .user = host.user,
                                   .slot_cpus = host.slot_cpus,
                                   .scheduled_cpus = host.scheduled_cpus});
    }
  }
  if (!agents.tree.below.empty()) {
    RANKRUN_TRY(describe_start(*hosts.starter, earlier_command, agents.tree));
  }
  return agents;
}

Result<TreePlan> make_tree_plan(const cli::Request& request, const Environment& caller) {
  std::vector<std::string> notes;
  RANKRUN_ASSIGN(const HostLists lists, read_host_lists(request));
  RANKRUN_ASSIGN(ResolvedHosts hosts, resolve_hosts(request, caller, lists, nullptr, notes));
  const IdSet all = IdSet::between(0, static_cast<HostId>(hosts.inventory.hosts.size()));
  return plan_tree(std::move(hosts), all, request);
}

Result<LaunchPlan> make_launch_plan(const cli::Request& request, const Environment& caller,
                                    const plan::Inventory* pool, std::vector<std::string>& notes) {
  if (request.open_mpi) return make_open_mpi_plan(request, caller, pool, notes);
  RANKRUN_ASSIGN(const HostLists lists, read_host_lists(request));
  RANKRUN_ASSIGN(ResolvedHosts hosts, resolve_hosts(request, caller, lists, pool, notes));
  RANKRUN_TRY(plan::hold_back_spares(hosts.inventory, request.restarts.spares));
  RANKRUN_ASSIGN(PlacedRanks placed, place_ranks(request, lists, std::move(hosts.inventory)));
  hosts.inventory = std::move(placed.job.inventory);
  RANKRUN_ASSIGN(TreePlan tree, plan_tree(std::move(hosts), placed.job.layout.hosts(), request));
  RANKRUN_ASSIGN(plan::JobSpec spec, describe_job(request, caller, std::move(placed.job.layout), tree));
  spec.stated_universe = placed.stated_universe;
  notes.push_back(summary_of(spec));
  return LaunchPlan{std::move(tree), Shared(std::move(spec))};
}

}  // namespace rankrun::frontend
