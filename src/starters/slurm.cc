// Slurm: one step of srun starts an agent on every node, this one included, so that the step's accounting,
// limits and prologs apply to all ranks alike. slurm_allocation.h says which nodes the job has.
#include <algorithm>
#include <array>
#include <set>

#include "base/host_list.h"
#include "starters/slurm_allocation.h"
#include "starters/support.h"

namespace rankrun::starters {
namespace {

// srun reads these as options, and they describe the user's job, not the agents' step.
constexpr auto kSrunOptionVariables = std::to_array<std::string_view>({
    "SRUN_*",
    "SLURM_NTASKS*",
    "SLURM_NPROCS*",
    "SLURM_NNODES*",
    "SLURM_JOB_NUM_NODES*",
    "SLURM_CPUS_PER_*",
    "SLURM_TRES_*",
    "SLURM_CPU_BIND*",
    "SLURM_MEM_BIND*",
    "SLURM_MEM_PER_*",
    "SLURM_GPUS",
    "SLURM_GPUS_PER_*",
    "SLURM_GPU_BIND",
    "SLURM_GRES*",
    "SLURM_DISTRIBUTION*",
    "SLURM_DIST_PLANESIZE",
    "SLURM_HOSTFILE",
    "SLURM_ARBITRARY_NODELIST",
    "SLURM_EXACT",
    "SLURM_EXCLUSIVE",
    "SLURM_OVERLAP",
    "SLURM_OVERCOMMIT",
    "SLURM_WHOLE",
    "SLURM_HINT",
    "SLURM_THREADS",
    "SLURM_THREADS_PER_CORE",
    "SLURM_LABELIO",
    "SLURM_UNBUFFEREDIO",
    "SLURM_STD*MODE",
    "SLURM_OPEN_MODE",
    "SLURM_WAIT",
    "SLURM_KILL_BAD_EXIT",
    "SLURM_NO_KILL",
    "SLURM_MPI_TYPE",
    "SLURM_EXPORT_ENV",
    "SLURM_REMOTE_CWD",
    "SLURM_WORKING_DIR",
    "SLURM_BCAST*",
    "SLURM_SEND_LIBS",
    "SLURM_COMPRESS",
    "SLURM_IMMEDIATE",
    "SLURM_TIMELIMIT",
    "SLURM_SIGNAL",
    "SLURM_CONSTRAINT",
    "SLURM_DEBUG",
    "SLURM_EXTERNAL_LAUNCHER",
    "SLURM_JOB_NAME",
    "SLURM_SRUN_MULTI",
    "SLURM_NSOCKETS_PER_NODE",
    "SLURM_NCORES_PER_SOCKET",
});

// For a component of a heterogeneous job, srun also reads each with a suffix.
bool is_srun_option_variable(std::string_view name) {
  return matches_any(kSrunOptionVariables, name.substr(0, name.find("_HET_GROUP_")));
}

Fitness assess_slurm(const LaunchContext& context) {
  return if_set(context,
                {variable(context, "SLURM_JOBID") && !variable(context, "SLURM_JOB_ID") ? "SLURM_JOBID"
                                                                                        : "SLURM_JOB_ID"});
}

// The flags that let the step run beside others and see all that the job holds on each node.
Result<std::vector<std::string>> sharing_flags(const StartRequest& request, const std::string& srun) {
  RANKRUN_ASSIGN(const std::string answer, output_of(request.context, {srun, "--version"}));
  const auto fields = words(answer);  // "slurm 22.05.8", "slurm-wlm 21.08.5"
  const auto parts = split(fields.size() > 1 ? fields[1] : "", '.');
  const auto year = parse_integer<int>(parts[0]);
  const auto month = parts.size() > 1 ? parse_integer<int>(parts[1]) : std::nullopt;
  if (!year || !month)
    return fail(format("{} --version printed {}, which is not a version", srun, in_quotes(trim(answer))));
  const std::pair version(*year, *month);
  // Slurm ignores --no-kill for an external launcher's step, so one failed node would end the agents on all.
  // A plain step is therefore better, provided that it gets all the job's GPUs.
  const bool prefers_plain_step =
      request.allocation.hosts.size() > 1 && request.allocation.has_resources_by_node;
  if (version >= std::pair(23, 11) && !prefers_plain_step)
    return std::vector<std::string>{"--external-launcher"};
  if (version >= std::pair(22, 5)) return std::vector<std::string>{"--overlap"};
  if (version >= std::pair(20, 11)) return std::vector<std::string>{"--overlap", "--mem=0"};
  return std::vector<std::string>{"--mem=0"};
}

// Before 23.11, Slurm cannot read a range with text after it, such as "n[1-2]-ib".
std::string node_list(const std::vector<std::string>& nodes) {
  const std::string folded = fold_host_list(nodes);
  const auto has_suffix = [](std::string_view item) {
    return item.find('[') != std::string_view::npos && !item.ends_with(']');
  };
  return std::ranges::any_of(split_host_list(folded), has_suffix) ? join(nodes, ",") : folded;
}

// All but the words that name the nodes.
Result<std::vector<std::string>> srun_command(const StartRequest& request) {
  RANKRUN_ASSIGN(const std::string srun, find_command(request.context, "srun"));
  RANKRUN_ASSIGN(std::vector<std::string> command, sharing_flags(request, srun));
  command.insert(command.begin(), srun);
  // No kill on a bad exit or a failed node: the other agents decide whether the job ends, and clean up. Only
  // when verbose does srun say which nodes it has started.
  command.insert(command.end(), {"--ntasks-per-node=1", "--mpi=none", "--cpu-bind=none", "--export=ALL",
                                 "--input=all", "--chdir=/", "--kill-on-bad-exit=0", "--no-kill", "--wait=0",
                                 "--job-name=rankrun", "--verbose"});
  return command;
}

plan::NodeVariables slurm_node_variables() {
  plan::NodeVariables variables{.follows_changes = true,
                                .withheld = {kSrunOptionVariables.begin(), kSrunOptionVariables.end()}};
  // Each component has an id of its own, and ranks agree on ports and file names by the job's.
  variables.withheld.insert(variables.withheld.end(), {"SLURM_JOB_ID", "SLURM_JOBID"});
  return variables;
}

// An external launcher's step has all the job's GPUs without asking, and before 22.05 steps cannot share
// them.
bool must_ask_for_gpus(const std::vector<std::string>& command) {
  return std::ranges::count(command, "--overlap") > 0 && std::ranges::count(command, "--mem=0") == 0;
}

Result<Start> prepare_slurm(const StartRequest& request) {
  const LaunchContext& context = request.context;
  Start start{
      .method = {.name = "srun",
                 .command =
                     request.earlier_command,  // so that a running job never waits for "srun --version"
                 .streams = plan::StarterStreams::kInputOnly,
                 .shell_parses = false,
                 .name_variable = "SLURMD_NODENAME",
                 .advice = "The nodes need rankrun at the same path, and a TCP connection to this host.\n"
                           "A TaskProlog's time counts towards --start-timeout."},
      .environment = context.environment};
  start.environment.unset_if(is_srun_option_variable);
  if (start.method.command.empty()) {
    RANKRUN_ASSIGN(start.method.command, srun_command(request));
  }

  RANKRUN_ASSIGN(const auto components, slurm_nodes_by_component(context));
  const auto& gpu_options = request.allocation.gpu_options;
  std::set<std::string> unstarted;
  for (const plan::Host& host : request.hosts) unstarted.insert(host.name);
  // A step for each component, because a step that spans several gives its stdin to only one of them.
  for (size_t group = 0; group < components.size(); ++group) {
    std::vector<std::string> nodes;
    for (const std::string& node : components[group]) {
      if (!unstarted.contains(node)) continue;
      unstarted.erase(node);  // it may be listed again, here or in a later component
      nodes.push_back(node);
    }
    if (nodes.empty()) continue;
    const std::string handle = std::to_string(start.method.runs.size());
    for (const std::string& node : nodes) start.handles[node] = handle;
    std::vector<std::string>& run = start.method.runs.emplace_back();
    run = {format("--nodes={}", nodes.size()), format("--ntasks={}", nodes.size()),
           "--nodelist=" + node_list(nodes)};
    if (components.size() > 1) run.push_back(format("--het-group={}", group));
    if (group < gpu_options.size() && must_ask_for_gpus(start.method.command))
      run.insert(run.end(), gpu_options[group].begin(), gpu_options[group].end());
  }
  return start;
}

}  // namespace

const Starter kSlurm{
    "slurm", 60,           assess_slurm, read_slurm_allocation, prepare_slurm, slurm_node_variables,
    true,    consult_slurm};

}  // namespace rankrun::starters
