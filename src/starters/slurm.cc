// Slurm: one step of srun starts an agent on every node, this one included, so that the step's accounting,
// limits and prologs apply to all ranks alike.
#include <algorithm>
#include <array>
#include <set>

#include "base/host_list.h"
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
});

// The variables of one part of a heterogeneous job, or of a whole plain one.
class Component {
 public:
  Component(const LaunchContext& context, std::string suffix)
      : context_(context), suffix_(std::move(suffix)) {}

  Result<std::vector<std::string>> nodes() const {
    const std::string name =
        named(has("SLURM_JOB_NODELIST") || !has("SLURM_NODELIST") ? "SLURM_JOB_NODELIST" : "SLURM_NODELIST");
    const auto list = variable(context_, name);
    if (!list)
      return fail(format("{} is not set, so the job's nodes are unknown", name),
                  "Outside a job, use --starter ssh or --starter local.");
    auto names = expand_host_list(*list);
    if (!names) return fail(located(name, names.error()));
    if (names->empty()) return fail(name + " lists no node");
    if (const auto checked = allocation_of_slots(*names); !checked)
      return fail(located(name, checked.error()));
    RANKRUN_ASSIGN(const auto stated, number("SLURM_JOB_NUM_NODES"));
    if (stated && *stated != names->size() && !is_in_step())
      return mismatch("SLURM_JOB_NUM_NODES", *stated, names->size());
    return names;
  }

  Result<std::vector<uint32_t>> slots(size_t node_count) const {
    // Inside a step, the task counts are the step's.
    const bool by_tasks = has("SLURM_TASKS_PER_NODE") && !(is_in_step() && has("SLURM_JOB_CPUS_PER_NODE"));
    const std::string_view source = by_tasks ? "SLURM_TASKS_PER_NODE" : "SLURM_JOB_CPUS_PER_NODE";
    if (!has(source)) return std::vector<uint32_t>(node_count, 1);
    auto counts = parse_repeated_counts(*variable(context_, named(source)));
    if (!counts) return fail(located(named(source), counts.error()));
    if (counts->size() != node_count) return mismatch(source, counts->size(), node_count);
    RANKRUN_ASSIGN(const auto cpus_per_task, number("SLURM_CPUS_PER_TASK"));
    for (uint32_t& count : *counts)
      count = by_tasks ? count : std::max(count / cpus_per_task.value_or(1), 1U);
    return counts;
  }

  std::map<std::string, uint32_t> cpu_counts(const std::vector<std::string>& names) const {
    return slurm_cpu_counts(names, variable(context_, named("SLURM_JOB_CPUS_PER_NODE")).value_or(""));
  }

  Result<std::optional<uint32_t>> number(std::string_view name) const {
    if (!has(name)) return std::nullopt;
    return parse_slots(*variable(context_, named(name))).map_error([&](const Error& error) {
      return located(named(name), error);
    });
  }

  bool is_in_step() const { return variable(context_, "SLURM_STEP_NODELIST").has_value(); }

 private:
  std::string named(std::string_view name) const { return std::string(name) + suffix_; }
  bool has(std::string_view name) const { return variable(context_, named(name)).has_value(); }
  tl::unexpected<Error> mismatch(std::string_view name, size_t stated, size_t listed) const {
    return fail(format("{} describes {}, but {} lists {}", named(name), counted(stated, "node"),
                       named("SLURM_JOB_NODELIST"), listed));
  }

  const LaunchContext& context_;
  std::string suffix_;
};

Result<std::vector<Component>> components_of(const LaunchContext& context) {
  constexpr uint32_t kMaxComponents = 128;  // Slurm's own limit
  const Component whole(context, "");
  RANKRUN_ASSIGN(const auto count, whole.number("SLURM_HET_SIZE"));
  if (!count || !variable(context, "SLURM_JOB_NODELIST_HET_GROUP_0")) return std::vector{whole};
  if (*count > kMaxComponents)
    return fail(format("SLURM_HET_SIZE: a job has at most {} components", kMaxComponents));
  std::vector<Component> components;
  components.reserve(*count);
  for (uint32_t i = 0; i < *count; ++i) components.emplace_back(context, format("_HET_GROUP_{}", i));
  return components;
}

Fitness assess_slurm(const LaunchContext& context) {
  return if_set(context,
                {variable(context, "SLURM_JOBID") && !variable(context, "SLURM_JOB_ID") ? "SLURM_JOBID"
                                                                                        : "SLURM_JOB_ID"});
}

Result<Allocation> read_slurm(const LaunchContext& context) {
  // SLURM_CPUS_ON_NODE may be a step's, or another node's, so it is the last resort.
  Allocation allocation{.cpu_count_names = {"SLURM_CPUS_ON_NODE"}};
  plan::HostTable table;
  uint64_t total = 0;
  RANKRUN_ASSIGN(const auto components, components_of(context));
  for (const Component& component : components) {
    RANKRUN_ASSIGN(const auto nodes, component.nodes());
    RANKRUN_ASSIGN(const auto slots, component.slots(nodes.size()));
    for (size_t i = 0; i < nodes.size(); ++i) {
      RANKRUN_TRY(table.add({.name = nodes[i], .slots = slots[i]}));
      total += slots[i];
    }
    allocation.cpu_counts.merge(component.cpu_counts(nodes));
  }
  allocation.hosts = table.hosts();
  if (components.size() == 1 && !components[0].is_in_step()) {
    RANKRUN_ASSIGN(allocation.rank_count, components[0].number("SLURM_NTASKS"));
    if (allocation.rank_count > total) {
      return fail(format("SLURM_NTASKS is {}, but SLURM_TASKS_PER_NODE adds up to {}", *allocation.rank_count,
                         total));
    }
  }
  return allocation;
}

// The flags that let the step run beside others and see all that the job holds on each node.
Result<std::vector<std::string>> sharing_flags(const LaunchContext& context, const std::string& srun) {
  RANKRUN_ASSIGN(const std::string answer, output_of(context, {srun, "--version"}));
  const auto fields = words(answer);  // "slurm 22.05.8", "slurm-wlm 21.08.5"
  const auto parts = split(fields.size() > 1 ? fields[1] : "", '.');
  const auto year = parse_integer<int>(parts[0]);
  const auto month = parts.size() > 1 ? parse_integer<int>(parts[1]) : std::nullopt;
  if (!year || !month)
    return fail(format("{} --version printed {}, which is not a version", srun, in_quotes(trim(answer))));
  const std::pair version(*year, *month);
  if (version >= std::pair(23, 11)) return std::vector<std::string>{"--external-launcher"};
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
Result<std::vector<std::string>> srun_command(const LaunchContext& context) {
  RANKRUN_ASSIGN(const std::string srun, find_command(context, "srun"));
  RANKRUN_ASSIGN(std::vector<std::string> command, sharing_flags(context, srun));
  command.insert(command.begin(), srun);
  // No kill on a bad exit: the agents end the job themselves, and clean up. Only when verbose does srun say
  // which nodes it has started.
  command.insert(command.end(),
                 {"--ntasks-per-node=1", "--mpi=none", "--cpu-bind=none", "--export=ALL", "--input=all",
                  "--chdir=/", "--kill-on-bad-exit=0", "--wait=0", "--job-name=rankrun", "--verbose"});
  return command;
}

plan::NodeVariables slurm_node_variables() {
  plan::NodeVariables variables{.follows_changes = true,
                                .withheld = {kSrunOptionVariables.begin(), kSrunOptionVariables.end()}};
  // Each component has an id of its own, and ranks agree on ports and file names by the job's.
  variables.withheld.insert(variables.withheld.end(), {"SLURM_JOB_ID", "SLURM_JOBID"});
  return variables;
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
  start.environment.unset_if([](std::string_view name) { return matches_any(kSrunOptionVariables, name); });
  if (start.method.command.empty()) {
    RANKRUN_ASSIGN(start.method.command, srun_command(context));
  }

  RANKRUN_ASSIGN(const auto components, components_of(context));
  std::set<std::string> unstarted;
  for (const plan::Host& host : request.hosts) unstarted.insert(host.name);
  // A step for each component, because a step that spans several gives its stdin to only one of them.
  for (size_t group = 0; group < components.size(); ++group) {
    RANKRUN_ASSIGN(const auto listed, components[group].nodes());
    std::vector<std::string> nodes;
    for (const std::string& node : listed) {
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
  }
  return start;
}

}  // namespace

const Starter kSlurm{"slurm", 60, assess_slurm, read_slurm, prepare_slurm, slurm_node_variables, true};

}  // namespace rankrun::starters
