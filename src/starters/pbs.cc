// PBS Pro, OpenPBS and Torque. A task gets no environment, stdin or stdout from its caller, and pbsdsh
// returns 0 whatever became of it.
#include <algorithm>

#include "os/files.h"
#include "starters/pbs_cpus.h"
#include "starters/support.h"

namespace rankrun::starters {
namespace {

Fitness assess_pbs(const LaunchContext& context) {
  return if_set(context,
                {"PBS_JOBID", variable(context, "PBS_ENVIRONMENT") ? "PBS_ENVIRONMENT" : "PBS_NODEFILE"});
}

bool is_torque(const LaunchContext& context) {
  return lowercase(variable(context, "PBS_VERSION").value_or("")).starts_with("torque") ||
         variable(context, "PBS_NUM_NODES") || variable(context, "PBS_VNODENUM");
}

Result<Allocation> read_pbs(const LaunchContext& context) {
  RANKRUN_ASSIGN(Allocation allocation, read_slot_file(context, "PBS_NODEFILE"));
  if (const auto stated = variable(context, "PBS_NP");
      stated && parse_integer<size_t>(*stated) != allocation.rank_order.size()) {
    return fail(format("PBS_NP is {}, but PBS_NODEFILE lists {}", in_quotes(*stated),
                       counted(allocation.rank_order.size(), "slot")));
  }
  if (is_torque(context)) allocation.cpu_count_names = {"PBS_NUM_PPN"};
  return allocation;
}

// Where PBS wrote the job's node file.
std::string original_node_file(const LaunchContext& context) {
  constexpr std::string_view kSetting = "PBS_HOME=";
  std::string home = is_torque(context) ? "/var/spool/torque" : "/var/spool/pbs";
  const std::string settings =
      os::read_system_file(variable(context, "PBS_CONF_FILE").value_or("/etc/pbs.conf"));
  for (const std::string_view word : words(settings)) {
    if (word.starts_with(kSetting)) home = word.substr(kSetting.size());
  }
  return format("{}/aux/{}", variable(context, "PBS_HOME").value_or(home),
                variable(context, "PBS_JOBID").value_or(""));
}

// The node file that PBS's commands are given.
struct NodeFile {
  std::string path;
  std::vector<std::string> lines;
};

// PBS's commands take a host's line in the node file for a place among the job's real slots. So where a
// script has made a node file of its own, they get the original, if that is to be had and knows all the
// hosts.
NodeFile node_file_for(const StartRequest& request) {
  NodeFile callers{variable(request.context, "PBS_NODEFILE").value_or(""), request.allocation.rank_order};
  const std::string path = original_node_file(request.context);
  if (callers.path == path) return callers;

  LaunchContext with_original = request.context;
  with_original.environment.set("PBS_NODEFILE", path);
  auto original = read_slot_file(with_original, "PBS_NODEFILE");
  if (!original) return callers;
  const auto slots = slots_by_host(*original);
  const bool knows_all =
      std::ranges::all_of(request.hosts, [&](const plan::Host& host) { return slots.contains(host.name); });
  if (!knows_all) return callers;
  return {path, std::move(original->rank_order)};
}

Result<Start> choose_command(const LaunchContext& context, const NodeFile& node_file) {
  const std::string home = variable(context, "PBS_EXEC").value_or("/opt/pbs") + "/bin";
  if (const auto tmrsh = find_command(context, "pbs_tmrsh", {home}))
    return start_by_arguments(context, {*tmrsh});

  RANKRUN_ASSIGN(const std::string pbsdsh, find_command(context, "pbsdsh", {home}));
  if (is_torque(context)) return start_by_arguments(context, {pbsdsh, "-h"});
  // OpenPBS's pbsdsh knows a host only by a line number in the node file.
  Start start = start_by_arguments(context, {pbsdsh, "-n"});
  start.method.after_host = {"--"};
  for (size_t line = 0; line < node_file.lines.size(); ++line)
    start.handles.try_emplace(node_file.lines[line], std::to_string(line));
  return start;
}

plan::NodeVariables pbs_node_variables() { return with_usual_node_variables({"PBS_*", "NCPUS"}); }

Result<Start> prepare_pbs(const StartRequest& request) {
  const NodeFile node_file = node_file_for(request);
  RANKRUN_ASSIGN(Start start, choose_command(request.context, node_file));
  start.environment.set("PBS_NODEFILE", node_file.path);
  start.method.misplacement_advice =
      "It finds a host by its line in PBS_NODEFILE, so that must be the file as PBS wrote it.\n"
      "Leave PBS_NODEFILE alone, and choose hosts with --hostfile, --hosts or --ppn.";
  return start;
}

}  // namespace

const Starter kPbs{"pbs", 40, assess_pbs, read_pbs, prepare_pbs, pbs_node_variables, false, consult_pbs};

}  // namespace rankrun::starters
