#include "agent/rank_commands.h"

#include <sys/resource.h>

#include "agent/hooks.h"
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

std::vector<plan::SoftLimit> with_changes(std::vector<plan::SoftLimit> limits,
                                          const std::vector<plan::LimitChange>& changes) {
  for (const plan::LimitChange& change : changes) {
    std::erase_if(limits, [&](const plan::SoftLimit& limit) { return limit.resource == change.resource; });
    limits.push_back({change.resource, change.value});
  }
  return limits;
}

}  // namespace

Result<RankCommands> RankCommands::prepare(const plan::JobSpec& spec, const plan::HostFacts& host,
                                           wire::Findings& findings) {
  RankCommands commands(spec, host);
  RANKRUN_ASSIGN(commands.binding_, HostBinding::prepare(spec, host, findings.binding));
  RANKRUN_TRY(commands.apply_policy(findings));
  RANKRUN_TRY(reserve_descriptors(commands.ranks_.size()));
  RANKRUN_TRY(check_hooks(commands));
  for (const Rank rank : commands.ranks_.ids()) {
    const auto& changes = commands.policy_.treatment_of(rank).limits;
    if (!changes.empty())
      commands.policy_limits_[rank] =
          grant_limits(with_changes(spec.inherited.limits, changes), findings.warnings);
    const uint32_t index = spec.program_of(rank);
    if (commands.programs_.contains(index)) continue;
    RANKRUN_ASSIGN(commands.programs_[index], commands.find_command(rank));
  }
  if (commands.policy_limits_.size() < commands.ranks_.size())
    commands.limits_ = grant_limits(spec.inherited.limits, findings.warnings);
  return commands;
}

Result<> RankCommands::apply_policy(wire::Findings& findings) {
  const auto place_variables = [this](const plan::RankPlace& place) { return binding_.variables(place); };
  RANKRUN_ASSIGN(policy_, policy::HostPolicy::evaluate(*spec_, *host_, place_variables));
  findings.warnings.insert(findings.warnings.end(), policy_.warnings().begin(), policy_.warnings().end());
  for (const auto& [story, ranks] : policy_.stories()) findings.policy.stories.push_back({story, ranks});
  // Before the keeper is forked and libpmix is loaded, so that both have it.
  for (Error& problem : policy::treat_this_process(policy_.agent_treatment()))
    findings.warnings.push_back(std::move(problem));
  return {};
}

Result<os::Command> RankCommands::find_command(Rank rank) const {
  RANKRUN_ASSIGN(os::Command command,
                 find_program(spec_->programs[spec_->program_of(rank)],
                              policy_.environment_of(rank, binding_.variables(place_of(rank)))));
  // On the caller's own machine the loader's message is clear enough, and the check would double the
  // launch, as it would on one host of a pool. A prolog may yet say where the libraries are.
  const bool is_pooled = !spec_->shares.empty() && spec_->parent_id.empty();
  if (((host_->is_remote && !is_pooled) || spec_->layout.hosts().size() > 1) && !policy_.has_hooks()) {
    RANKRUN_TRY(check_libraries(command));
  }
  command.umask = spec_->inherited.umask;
  if (spec_->scheduler == "slurm") command.pid_variable = "SLURM_TASK_PID";
  command.environment = {};
  return command;
}

plan::RankPlace RankCommands::place_of(Rank rank) const {
  return {rank, ranks_.position(rank), static_cast<uint32_t>(ranks_.size()),
          spec_->layout.hosts().position(host_->id)};
}

Result<os::Command> RankCommands::command_for(Rank rank, const std::vector<plan::Change>& exports) const {
  os::Command command = programs_.at(spec_->program_of(rank));
  const plan::RankPlace place = place_of(rank);
  command.environment = policy_.environment_of(rank, binding_.variables(place));
  for (const plan::Change& change : exports) policy::apply_change(command.environment, change);
  if (!exports.empty()) policy_.treatment_of(rank).apply_locked(command.environment);
  if (!command.pid_variable.empty()) command.environment.unset(command.pid_variable);
  const auto own_limits = policy_limits_.find(rank);
  command.limits = own_limits == policy_limits_.end() ? limits_ : own_limits->second;
  plan::add_identity(command.environment, *spec_, place);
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

}  // namespace rankrun::agent
