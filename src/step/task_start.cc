#include "step/task_start.h"

#include "base/host_list.h"
#include "frontend/launch_plan.h"
#include "os/files.h"
#include "os/host.h"
#include "policy/undo_record.h"
#include "starters/counts.h"
#include "step/task.h"

namespace rankrun::step {

plan::JobSpec TaskStart::job(plan::JobSpec of_step) const {
  of_step.inherited = frontend::inheritance_from(environment);
  plan::Program& program = of_step.programs.front();
  program.arguments = command;
  program.directory = os::current_directory(environment.get("PWD")).value_or(".");
  return of_step;
}

plan::HostFacts TaskStart::host() const {
  const auto nodes = expand_host_list(environment.get("SLURM_JOB_NODELIST").value_or(""));
  const auto cpu_counts = starters::slurm_cpu_counts(nodes.value_or(std::vector<std::string>()),
                                                     environment.get("SLURM_JOB_CPUS_PER_NODE").value_or(""));
  const auto cpu_count = cpu_counts.find(node.name);
  return {.id = node.id,
          .name = node.name,
          .is_remote = true,
          .environment = environment,
          .cpus = os::usable_cpus(),
          .system_name = os::host_name(),
          .scheduled_cpus = cpu_count == cpu_counts.end() ? std::nullopt : std::optional(cpu_count->second)};
}

Result<TaskStart> read_task_start(std::vector<std::string> command) {
  TaskStart start{std::move(command), os::own_environment()};
  const auto ticket = start.environment.get(kTicketVariable);
  if (!ticket || start.command.empty()) {
    return fail(format("{} needs a program and {}, which rankrun's srun sets", kTaskFlag, kTicketVariable),
                "A TaskProlog or a plugin may have removed it.");
  }
  RANKRUN_ASSIGN(start.ticket, wire::parse_ticket(*ticket));
  start.environment.unset(kTicketVariable);
  policy::undo_recorded_changes(start.environment);
  RANKRUN_ASSIGN(start.node, plan::read_step_node(start.environment));
  const auto rank = parse_integer<Rank>(start.environment.get("SLURM_PROCID").value_or(""));
  if (!rank || !start.node.ranks.contains(*rank))
    return fail("SLURM_PROCID is not among SLURM_GTIDS", "A TaskProlog or a plugin may have changed one.");
  start.rank = *rank;
  return start;
}

}  // namespace rankrun::step
