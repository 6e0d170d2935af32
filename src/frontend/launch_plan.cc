#include "frontend/launch_plan.h"

#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "cli/program_rules.h"
#include "frontend/outputs.h"
#include "frontend/rank_placement.h"
#include "os/files.h"
#include "os/host.h"
#include "os/limits.h"
#include "os/terminal.h"
#include "plan/gpus.h"
#include "plan/placement.h"
#include "starters/choice.h"
#include "wire/channel.h"

namespace rankrun::frontend {
namespace {

plan::Inheritance inheritance_from(const Environment& caller) {
  plan::Inheritance inherited{caller, os::own_umask(), {}, std::string(caller.get("USER").value_or(""))};
  for (const os::LimitKind& kind : os::limit_kinds())
    inherited.limits.push_back({kind.resource, os::initial_limit(kind.resource)});
  return inherited;
}

// Even a program that is to inherit nothing must be found, and know its user and its scheduler's job.
constexpr auto kAlwaysInherited =
    std::to_array<std::string_view>({"PATH", "HOME", "USER", "LOGNAME", "SHELL", "SLURM*"});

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

Result<> describe_programs(const cli::Request& request, const Environment& caller, plan::JobSpec& spec) {
  std::vector<cli::ProgramRequest> by_rule;
  if (!request.program_rules.empty()) {
    RANKRUN_ASSIGN(by_rule, cli::apply_program_rules(request.program_rules, request.programs.front(),
                                                     spec.layout.size()));
  }
  cli::JobSize size;  // again, since each program now gets a copy of what they share
  for (const cli::ProgramRequest& program : by_rule.empty() ? request.programs : by_rule) {
    RANKRUN_ASSIGN(spec.programs.emplace_back(),
                   describe_program(program, request.every_program,
                                    program.rank_count.value_or(spec.layout.size()), caller));
    RANKRUN_TRY(size.add_program(program.arguments, spec.programs.back().directory));
    RANKRUN_TRY(size.add_edits(spec.programs.back().edits));
  }
  return {};
}

plan::BindingRequest describe_binding(const cli::Request& request, const LaunchPlan& launch,
                                      const plan::Layout& layout) {
  plan::BindingRequest binding = request.binding;
  binding.may_share |= request.oversubscribe;
  binding.describe = request.dry_run;
  // A host need not be able to resolve its own name.
  if (binding.torch_variables)
    binding.master_address = layout.hosts().size() == 1 ? "127.0.0.1" : launch.names[layout.host_of(0)];
  return binding;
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
  streams.input_ranks = input.kind == cli::InputChoice::Kind::kAll ? IdSet::between(0, spec.layout.size())
                                                                   : IdSet::of(input.rank);
  // Inherited, input that the rank does not read is left for the next command. A terminal cannot be, since
  // ranks are not in its foreground.
  streams.input_inherited = streams.input_ranks.size() == 1 && own_host &&
                            spec.layout.host_of(input.rank) == own_host->id && !os::is_terminal(STDIN_FILENO);
  return {};
}

Result<plan::JobSpec> describe_job(const cli::Request& request, const Environment& caller,
                                   plan::Layout layout, const LaunchPlan& launch) {
  const std::string random = to_hex(os::random_bytes(20));
  plan::JobSpec spec{.id = random.substr(0, 8),
                     .layout = std::move(layout),
                     .inherited = inheritance_from(caller),
                     .fabric_key = random.substr(8, 16) + "-" + random.substr(24),
                     .grace = request.grace,
                     .keep_going = request.keep_going,
                     .keep_strays = request.keep_strays};
  spec.host_names = launch.names.fold(spec.layout.hosts());
  spec.policy = request.policy.input;
  spec.only_inspect = request.dry_run || !request.policy.explained.empty();
  spec.keeps_records = request.verbose || !request.diagnosis.report_file.empty();
  spec.binding = describe_binding(request, launch, spec.layout);
  RANKRUN_TRY(describe_programs(request, caller, spec));
  RANKRUN_TRY(spec.binding.gpus_per_rank > 0 ? plan::take_device_lists(spec) : Result<>());
  RANKRUN_TRY(describe_input(request.input, launch.own_host, spec));
  describe_outputs(request, spec.streams);
  return spec;
}

// Everything about the hosts that need an agent started.
Result<> describe_agents(const starters::Choice& choice, const std::vector<plan::Host>& hosts,
                         links::TreeSetup& tree, plan::JobSpec& spec) {
  std::vector<plan::Host> others;
  std::ranges::copy_if(hosts, std::back_inserter(others),
                       [&](const plan::Host& host) { return !choice.is_own(host); });
  if (others.empty()) return {};
  RANKRUN_ASSIGN(starters::Start start, choice.prepare_start(others));
  for (HostId id = 0; id < hosts.size(); ++id) {
    const plan::Host& host = hosts[id];
    if (choice.is_own(host)) continue;
    const auto handle =
        start.handles.try_emplace(host.name, host.user.empty() ? host.name : host.user + "@" + host.name)
            .first;
    tree.below.push_back({id, host.name, host.user, handle->second, choice.slot_cpus(host)});
  }
  tree.key = os::random_bytes(wire::kKeySize);
  tree.settings.method = std::move(start.method);
  tree.starter_environment = std::move(start.environment);
  spec.node_variables = std::move(start.node_variables);
  if (tree.settings.agent_path.starts_with('-'))
    return fail("--agent-path needs a path, not " + in_quotes(tree.settings.agent_path));
  if (tree.settings.agent_path.empty()) {
    RANKRUN_ASSIGN(tree.settings.agent_path, os::own_executable());
  }
  return {};
}

}  // namespace

Result<LaunchPlan> make_launch_plan(const cli::Request& request, const Environment& caller,
                                    std::vector<std::string>& notes) {
  RANKRUN_ASSIGN(PlacedRanks placed, place_ranks(request, caller, notes));
  const starters::Choice& choice = placed.choice;
  plan::Placement& placement = placed.placement;

  std::vector<std::string> names;
  std::optional<plan::HostFacts> own_host;
  for (const plan::Host& host : placement.hosts) {
    if (choice.is_own(host)) {
      own_host = plan::HostFacts{.id = static_cast<HostId>(names.size()),
                                 .name = host.name,
                                 .cpus = os::usable_cpus(),
                                 .slot_cpus = choice.slot_cpus(host)};
    }
    names.push_back(host.name);
  }
  LaunchPlan launch{.names = job::HostNames(std::move(names)),
                    .own_host = std::move(own_host),
                    .tree = {.settings = request.tree, .is_root = true}};

  RANKRUN_ASSIGN(plan::JobSpec spec, describe_job(request, caller, std::move(placement.layout), launch));
  spec.binding.assumed_units = placed.assumed_units;
  spec.universe_size = std::max(spec.layout.size(), choice.slot_count());
  spec.starter = choice.starter_name();
  spec.scheduler = choice.scheduler_name();
  if (!spec.scheduler.empty() || caller.has(kPoolVariable)) spec.streams.rescue = rescue_files(request);
  RANKRUN_TRY(describe_agents(choice, placement.hosts, launch.tree, spec));
  notes.push_back(format("job {}: {} on {}", spec.id, counted(spec.layout.size(), "rank"), spec.host_names));
  launch.spec = Shared(std::move(spec));
  return launch;
}

}  // namespace rankrun::frontend
