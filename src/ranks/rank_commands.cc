#include "ranks/rank_commands.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "os/files.h"
#include "os/limits.h"
#include "ranks/rank_processes.h"

namespace rankrun::ranks {
namespace {

// A login host's limits are there to guard it, and would break RDMA and kill long jobs on another.
std::vector<plan::SoftLimit> limits_on(const plan::HostFacts& host, const plan::JobSpec& spec) {
  constexpr std::array kGuards{RLIMIT_MEMLOCK, RLIMIT_CPU, RLIMIT_AS, RLIMIT_NPROC};
  std::vector<plan::SoftLimit> limits = spec.inherited.limits;
  if (!host.is_remote) return limits;
  for (plan::SoftLimit& limit : limits) {
    const uint64_t hosts_own = os::initial_limit(limit.resource);
    // Slurm has passed on those that the site wants passed on.
    if (spec.starter == "slurm" && !limit.is_changed_in_pool) {
      limit.value = hosts_own;
    } else if (std::ranges::count(kGuards, limit.resource) > 0) {
      limit.value = std::max(limit.value, hosts_own);
    }
  }
  return limits;
}

// Open MPI 4 leaves stdout as it is, and counts on its own launcher's terminal. So do PyTorch's C++ programs.
bool buffers_its_lines(const plan::JobSpec& spec, const plan::Program& program,
                       const Environment& environment, std::string_view mpi_library) {
  if (!wants_whole_lines(environment)) return false;
  return is_open_mpi(mpi_library) || (spec.binding.torch_variables && !runs_python(program, environment));
}

// Only those that differ from the agent's own.
std::vector<os::LimitSetting> grant_limits(const std::vector<plan::SoftLimit>& wanted,
                                           std::vector<Error>& warnings) {
  std::vector<os::LimitSetting> settings;
  std::vector<std::string> refusals;
  for (const plan::SoftLimit& limit : wanted) {
    const os::LimitSetting current = os::try_raising_hard_limit(limit.resource, limit.value);
    const uint64_t granted = std::min(limit.value, current.hard);
    if (granted != current.soft) settings.push_back({limit.resource, granted, current.hard});
    if (granted == limit.value) continue;
    const os::LimitKind& kind = os::limit_kind(limit.resource);
    refusals.push_back(format("the {} limit (ulimit -{}) is {} instead of {}", kind.name, kind.ulimit_flag,
                              os::limit_text(limit.resource, granted),
                              os::limit_text(limit.resource, limit.value)));
  }
  if (!refusals.empty())
    warnings.push_back(
        {join(refusals, "; "), "The hard limit there is lower; an administrator can raise it."});
  return settings;
}

std::vector<plan::SoftLimit> with_changes(std::vector<plan::SoftLimit> limits,
                                          const std::vector<plan::LimitChange>& changes) {
  for (const plan::LimitChange& change : changes) {
    std::erase_if(limits, [&](const plan::SoftLimit& limit) { return limit.resource == change.resource; });
    limits.push_back({change.resource, change.value});
  }
  return limits;
}

}  // namespace

// The agent holds up to three for each rank. So does the PMIx server, under the same hard limit: both ends of
// the relay, and libpmix's. Behind a wrapper script nobody can tell whether a program will need that.
Result<> reserve_descriptors(const plan::JobSpec& spec, const IdSet& ranks) {
  constexpr size_t kOwn = 24;
  constexpr size_t kPerRank = 3;
  const size_t needed = kOwn + ranks.size() * kPerRank + ranks.common(spec.streams.input_ranks).size();
  const uint64_t limit = os::use_all_open_files();
  const uint64_t spare = os::spare_descriptors(needed);
  if (spare >= needed) return {};
  return fail(format("{} need {} open files, and the hard limit is {}", counted(ranks.size(), "rank"),
                     needed + limit - spare, limit),
              "Raise it (ulimit -Hn), or run fewer ranks on a host.");
}

Result<RankCommands> RankCommands::prepare(const plan::JobSpec& spec, const plan::HostFacts& host,
                                           wire::Findings& findings) {
  RankCommands commands(spec, host);
  RANKRUN_ASSIGN(commands.binding_, HostBinding::prepare(spec, host, findings.binding, findings.warnings));
  RANKRUN_TRY(commands.apply_policy(findings));
  commands.mpi_libraries_.resize(spec.programs.size());

  const std::vector<plan::SoftLimit> limits = limits_on(host, spec);
  LibraryCheck libraries;
  for (const Rank rank : commands.ranks_.ids()) {
    const auto& changes = commands.policy_.effects_of(rank).limits;
    if (!changes.empty())
      commands.policy_limits_[rank] = grant_limits(with_changes(limits, changes), findings.warnings);
    const uint32_t index = spec.program_of(rank);
    if (commands.programs_.contains(index)) continue;
    RANKRUN_ASSIGN(os::Command command, commands.find_command(rank, libraries));
    const plan::Program program = commands.program_here(index);
    const Environment environment = std::exchange(command.environment, {});  // each rank gets its own
    commands.mpi_libraries_[index] = linked_mpi_library(program, environment).value_or("");
    if (buffers_its_lines(spec, program, environment, commands.mpi_libraries_[index]))
      commands.terminal_programs_.add(index);
    commands.programs_[index] = std::move(command);
  }
  if (commands.policy_limits_.size() < commands.ranks_.size())
    commands.limits_ = grant_limits(limits, findings.warnings);
  return commands;
}

Result<> RankCommands::apply_policy(wire::Findings& findings) {
  const auto place_variables = [this](const plan::RankPlace& place) { return binding_.variables(place); };
  RANKRUN_ASSIGN(policy_, policy::HostPolicy::evaluate(*spec_, *host_, place_variables));
  findings.warnings.insert(findings.warnings.end(), policy_.warnings().begin(), policy_.warnings().end());
  for (const auto& [provenance, ranks] : policy_.provenances())
    findings.policy.provenances.push_back({provenance, ranks});

  for (Error& problem : policy::apply_to_this_process(policy_.agent_effects()))
    findings.warnings.push_back(std::move(problem));
  return {};
}

plan::Program RankCommands::program_here(uint32_t index) const {
  plan::Program program = spec_->programs[index];
  if (host_->copies.folder.empty()) return program;
  const plan::CopiedProgram& copy = host_->copies.programs.at(index);
  if (!copy.path.empty()) program.arguments.front() = copy.path;
  if (copy.runs_in_folder) program.directory = copy.directory;
  return program;
}

Result<os::Command> RankCommands::find_command(Rank rank, LibraryCheck& libraries) const {
  const uint32_t index = spec_->program_of(rank);
  const plan::Program program = program_here(index);
  Environment environment = policy_.environment_of(
      rank, binding_.variables(plan::place_of(rank, spec_->layout, host_->id, host_ranks_)));
  // The agent of a step needs commands only for hooks. Each task looks for its own program.
  if (spec_->is_step() && !host_->only_rank) return os::Command{.environment = std::move(environment)};
  const plan::Program& as_given = spec_->programs[index];
  const bool needs_copies =
      program.arguments != as_given.arguments || program.directory != as_given.directory;
  host_->copies.add_variables(environment, index);
  // A job that is only inspected is offered its files, and gets none.
  if (needs_copies && spec_->only_inspect) return os::Command{.environment = std::move(environment)};
  RANKRUN_ASSIGN(os::Command command, find_program(program, std::move(environment)));
  // An interpreter finds its installation by the name that it is called by, so that stays where the host
  // knows it.
  if (needs_copies && command.arguments == program.arguments && find_program(as_given, command.environment))
    command.arguments = as_given.arguments;
  // On the caller's own machine the loader's message is clear enough, and the check would double the
  // launch, as it would on one host of a pool. A prolog may yet say where the libraries are.
  const bool is_pooled = !spec_->shares.empty() && spec_->parent_id.empty();
  const bool is_far = (host_->is_remote && !is_pooled) || spec_->layout.hosts().size() > 1;
  if (is_far && !spec_->is_step() && !policy_.has_hooks()) {
    RANKRUN_TRY(libraries.check(command));
  }
  command.umask = spec_->inherited.umask;
  if (!spec_->is_step()) {
    // Open MPI's TCP code copes with a write to a dead peer that fails, but does not hold off the signal.
    command.ignores_sigpipe = spec_->tolerance == plan::Tolerance::kUlfm;
    command.starts_stopped = spec_->is_held || spec_->takes_backtrace;
    command.may_be_traced_by = getppid();  // the agent, which starts gdbserver
  }
  if (spec_->scheduler == "slurm") command.pid_variable = "SLURM_TASK_PID";
  return command;
}

Result<os::Command> RankCommands::command_for(Rank rank, const std::vector<plan::Change>& exports) const {
  os::Command command = programs_.at(spec_->program_of(rank));
  const plan::RankPlace place = plan::place_of(rank, spec_->layout, host_->id, host_ranks_);
  command.environment = policy_.environment_of(rank, binding_.variables(place));
  for (const plan::Change& change : exports) policy::apply_change(command.environment, change);
  if (!exports.empty()) policy_.effects_of(rank).apply_locked(command.environment);
  if (!command.pid_variable.empty()) command.environment.unset(command.pid_variable);
  const auto own_limits = policy_limits_.find(rank);
  command.limits = own_limits == policy_limits_.end() ? limits_ : own_limits->second;
  plan::add_identity(command.environment, *spec_, place);
  host_->copies.add_variables(command.environment, spec_->program_of(rank));
  binding_.bind(command, place);
  return command;
}

std::string RankCommands::temporary_root() const {
  const std::string chosen(policy_.environment_of(ranks_.first(), {}).get("TMPDIR").value_or(""));
  constexpr uint64_t kLeastRoom = uint64_t{1} << 20;
  std::optional<std::string> first_full;
  for (const std::string& candidate : {chosen, std::string("/tmp"), std::string("/dev/shm")}) {
    if (!candidate.starts_with('/') || !os::is_writable_directory(candidate)) continue;
    if (os::has_room(candidate, kLeastRoom)) return candidate;
    if (!first_full) first_full = candidate;
  }
  return first_full.value_or("/tmp");
}

}  // namespace rankrun::ranks
