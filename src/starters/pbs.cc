// PBS Pro, OpenPBS and Torque. A task gets no environment, stdin or stdout from its caller, and pbsdsh
// returns 0 whatever became of it.
#include <algorithm>
#include <set>

#include "os/files.h"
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

// PBS's commands take a host's line in the node file for a place among the job's real slots. So where a
// script has made a node file of its own, they get the original, if that is to be had and knows all of
// `hosts`.
LaunchContext with_original_node_file(const LaunchContext& context, const std::vector<plan::Host>& hosts) {
  const std::string path = original_node_file(context);
  if (variable(context, "PBS_NODEFILE") == path) return context;
  LaunchContext original = context;
  original.environment.set("PBS_NODEFILE", path);
  const auto allocation = read_slot_file(original, "PBS_NODEFILE");
  if (!allocation) return context;
  std::set<std::string_view> known;
  for (const plan::Host& host : allocation->hosts) known.insert(host.name);
  const bool knows_all =
      std::ranges::all_of(hosts, [&](const plan::Host& host) { return known.contains(host.name); });
  return knows_all ? original : context;
}

Result<Start> choose_command(const LaunchContext& context) {
  const std::vector<std::string> node_variables{"PBS_*", "NCPUS"};
  const std::string home = variable(context, "PBS_EXEC").value_or("/opt/pbs") + "/bin";
  if (const auto tmrsh = find_command(context, "pbs_tmrsh", {home}))
    return start_by_arguments(context, {*tmrsh}, node_variables);

  RANKRUN_ASSIGN(const std::string pbsdsh, find_command(context, "pbsdsh", {home}));
  if (is_torque(context)) return start_by_arguments(context, {pbsdsh, "-h"}, node_variables);
  // OpenPBS's pbsdsh knows a host only by a line number in the node file.
  Start start = start_by_arguments(context, {pbsdsh, "-n"}, node_variables);
  start.method.after_host = {"--"};
  RANKRUN_ASSIGN(const Allocation allocation, read_pbs(context));
  for (size_t line = 0; line < allocation.rank_order.size(); ++line)
    start.handles.try_emplace(allocation.rank_order[line], std::to_string(line));
  return start;
}

Result<Start> prepare_pbs(const LaunchContext& context, const std::vector<plan::Host>& hosts) {
  RANKRUN_ASSIGN(Start start, choose_command(with_original_node_file(context, hosts)));
  start.method.misplacement_advice =
      "It finds a host by its line in PBS_NODEFILE, so that must be the file as PBS wrote it.\n"
      "Leave PBS_NODEFILE alone, and choose hosts with --hostfile, --hosts or --ppn.";
  return start;
}

}  // namespace

const Starter kPbs{"pbs", 40, assess_pbs, read_pbs, prepare_pbs};

}  // namespace rankrun::starters
