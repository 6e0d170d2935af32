#include "agent/rank_commands.h"

#include <sys/resource.h>

#include "agent/program_check.h"
#include "os/files.h"
#include "os/limits.h"

namespace rankrun::agent {
namespace {

Result<> reserve_descriptors(size_t rank_count) {
  constexpr size_t kPerRank = 3;
  constexpr size_t kOwn = 32;
  const size_t needed = rank_count * kPerRank + kOwn;
  const uint64_t available = os::use_all_open_files();
  if (available >= needed) return {};
  return fail(format("{} need {} open files, and the hard limit is {}", counted(rank_count, "rank"), needed,
                     available),
              "Raise it (ulimit -Hn), or run fewer ranks on a host.");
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

}  // namespace

Result<RankCommands> RankCommands::prepare(const plan::JobSpec& spec, const plan::HostFacts& host,
                                           wire::Findings& findings) {
  RankCommands commands(spec, host);
  RANKRUN_ASSIGN(commands.binding_, HostBinding::prepare(spec, host, findings.binding));
  RANKRUN_TRY(reserve_descriptors(commands.ranks_.size()));
  const auto limits = grant_limits(spec.inherited.limits, findings.warnings);
  for (const Rank rank : commands.ranks_.ids()) {
    const uint32_t index = spec.program_of(rank);
    if (commands.programs_.contains(index)) continue;
    const plan::Program& program = spec.programs[index];
    RANKRUN_ASSIGN(os::Command command, find_program(program, plan::host_environment(spec, program, host)));
    // On the caller's own machine the loader's message is clear enough, and the check would double the
    // launch.
    if (host.is_remote || spec.layout.hosts().size() > 1) {
      RANKRUN_TRY(check_libraries(command));
    }
    command.umask = spec.inherited.umask;
    command.limits = limits;
    if (spec.scheduler == "slurm") {
      command.pid_variable = "SLURM_TASK_PID";
      command.environment.unset(command.pid_variable);
    }
    commands.programs_[index] = std::move(command);
  }
  return commands;
}

plan::RankPlace RankCommands::place_of(Rank rank) const {
  return {rank, ranks_.position(rank), static_cast<uint32_t>(ranks_.size()),
          spec_->layout.hosts().position(host_->id)};
}

Result<os::Command> RankCommands::command_for(Rank rank) const {
  os::Command command = programs_.at(spec_->program_of(rank));
  const plan::RankPlace place = place_of(rank);
  for (const plan::VariableEdit& edit : binding_.variables(place)) {
    if (edit.value) {
      command.environment.set(edit.name, *edit.value);
    } else {
      command.environment.unset(edit.name);
    }
  }
  plan::add_identity(command.environment, *spec_, place);
  binding_.bind(command, place);
  return command;
}

std::string RankCommands::temporary_root() const {
  const std::string chosen(programs_.begin()->second.environment.get("TMPDIR").value_or(""));
  for (const std::string& candidate : {chosen, std::string("/tmp"), std::string("/dev/shm")}) {
    if (candidate.starts_with('/') && os::is_writable_directory(candidate)) return candidate;
  }
  return "/tmp";
}

}  // namespace rankrun::agent
