#include "plan/slurm_variables.h"

#include "base/text.h"

namespace rankrun::plan {
namespace {

// 2, 2, 2, 1 is "2(x3)" and "1".
std::vector<std::string> repeated_counts(const std::vector<IdSet>& ranks_by_node) {
  std::vector<std::string> items;
  for (size_t first = 0, next = 0; first < ranks_by_node.size(); first = next) {
    const size_t count = ranks_by_node[first].size();
    while (next < ranks_by_node.size() && ranks_by_node[next].size() == count) ++next;
    items.push_back(next - first == 1 ? std::to_string(count) : format("{}(x{})", count, next - first));
  }
  return items;
}

// Container runtimes join the tasks that have one step id, so jobs that share the agents' step each need
// their own. These lie far above any real step's, and below those that have a special meaning.
std::string step_id_of(const JobSpec& spec) {
  constexpr size_t kFirst = size_t{1} << 30;
  return std::to_string(kFirst + std::hash<std::string>()(format("{}.{}", spec.id, spec.attempt)) % kFirst);
}

}  // namespace

void describe_job_as_slurm_step(Environment& environment, const JobSpec& spec, HostId host) {
  const auto set = [&](const std::string& value, std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) environment.set(name, value);
  };
  const IdSet here = spec.layout.ranks_on(host);
  const auto counts = repeated_counts(spec.layout.ranks_by_node());
  set(std::to_string(spec.layout.size()), {"SLURM_NTASKS", "SLURM_NPROCS", "SLURM_STEP_NUM_TASKS"});
  set(std::to_string(spec.layout.hosts().size()), {"SLURM_NNODES", "SLURM_STEP_NUM_NODES"});
  set(join(counts, ","), {"SLURM_TASKS_PER_NODE", "SLURM_STEP_TASKS_PER_NODE"});
  set(spec.host_names, {"SLURM_STEP_NODELIST"});
  set(here.listed(), {"SLURM_GTIDS"});
  if (counts.size() > 1) environment.unset("SLURM_NTASKS_PER_NODE");
  if (environment.has("SLURM_NTASKS_PER_NODE")) set(std::to_string(here.size()), {"SLURM_NTASKS_PER_NODE"});
  // Programs look for rank 0 on the first of these, and each component's agents know only their own nodes.
  if (environment.has("SLURM_HET_SIZE")) set(spec.host_names, {"SLURM_JOB_NODELIST", "SLURM_NODELIST"});
  // A rank that is started by ssh from salloc's shell must not pass for that shell, whose counts are the
  // job's.
  if (environment.get("SLURM_STEP_ID") == kSlurmInteractiveStep) environment.unset("SLURM_STEP_ID");
  const bool shares_step = !spec.shares.empty() || !spec.parent_id.empty() || spec.attempt > 0;
  if (shares_step && environment.has("SLURM_STEP_ID"))
    set(step_id_of(spec), {"SLURM_STEP_ID", "SLURM_STEPID"});
  environment.unset("SLURM_TASK_PID");  // the agent's, or the script's
}

void describe_rank_as_slurm_task(Environment& environment, const RankPlace& place) {
  environment.set("SLURM_PROCID", std::to_string(place.rank));
  environment.set("SLURM_LOCALID", std::to_string(place.local_rank));
  environment.set("SLURM_NODEID", std::to_string(place.node));
}

}  // namespace rankrun::plan
