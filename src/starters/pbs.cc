// PBS Pro, OpenPBS and Torque. A task gets no environment, stdin or stdout from its caller, and pbsdsh
// returns 0 whatever became of it.
#include "starters/support.h"

namespace rankrun::starters {
namespace {

Fitness assess_pbs(const Situation& situation) {
  return if_set(situation,
                {"PBS_JOBID", variable(situation, "PBS_ENVIRONMENT") ? "PBS_ENVIRONMENT" : "PBS_NODEFILE"});
}

bool is_torque(const Situation& situation) {
  return lowercase(variable(situation, "PBS_VERSION").value_or("")).starts_with("torque") ||
         variable(situation, "PBS_NUM_NODES") || variable(situation, "PBS_VNODENUM");
}

Result<Allocation> read_pbs(const Situation& situation) {
  RANKRUN_ASSIGN(Allocation allocation, read_slot_file(situation, "PBS_NODEFILE"));
  if (const auto stated = variable(situation, "PBS_NP");
      stated && parse_integer<size_t>(*stated) != allocation.rank_order.size()) {
    return fail(format("PBS_NP is {}, but PBS_NODEFILE lists {}", in_quotes(*stated),
                       counted(allocation.rank_order.size(), "slot")));
  }
  return allocation;
}

Result<Start> prepare_pbs(const Situation& situation, const std::vector<plan::Host>& /*hosts*/) {
  const std::vector<std::string> node_variables{"PBS_*", "NCPUS"};
  const std::string home = variable(situation, "PBS_EXEC").value_or("/opt/pbs") + "/bin";
  if (const auto tmrsh = find_command(situation, "pbs_tmrsh", {home}))
    return start_by_arguments(situation, {*tmrsh}, node_variables);

  RANKRUN_ASSIGN(const std::string pbsdsh, find_command(situation, "pbsdsh", {home}));
  if (is_torque(situation)) return start_by_arguments(situation, {pbsdsh, "-h"}, node_variables);
  // OpenPBS's pbsdsh knows a host only by a line number in the node file.
  Start start = start_by_arguments(situation, {pbsdsh, "-n"}, node_variables);
  start.method.after_host = {"--"};
  RANKRUN_ASSIGN(const Allocation allocation, read_pbs(situation));
  for (size_t line = 0; line < allocation.rank_order.size(); ++line)
    start.handles.try_emplace(allocation.rank_order[line], std::to_string(line));
  return start;
}

}  // namespace

const Starter kPbs{"pbs", 40, assess_pbs, read_pbs, prepare_pbs};

}  // namespace rankrun::starters
