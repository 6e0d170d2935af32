// A SPANK plugin that applies the site's rules to the steps of Slurm's own srun (docs/policy-slurm.md).
// slurmstepd calls the three hooks at the end of this file, in this order:
//
//   init                   once, as root, before the MPI plugin: reads the rules, applies agent scope
//   task_init_privileged   in each task's process, as root: raises hard limits
//   task_init              there again, as the user: sets the task's variables and limits
#include <algorithm>
#include <cstdlib>

#include "base/host_list.h"
#include "os/host.h"
#include "os/limits.h"
#include "policy/host_policy.h"
#include "policy/undo_record.h"
#include "starters/counts.h"

// The header gives its hooks no linkage of their own, and slurmstepd looks all of these up by name.
#pragma GCC visibility push(default)
extern "C" {
#include <slurm/spank.h>

extern const char plugin_name[], plugin_type[];
extern const unsigned int plugin_version, spank_plugin_version;
SPANK_PLUGIN(rankrun, 1)
}
#pragma GCC visibility pop

namespace rankrun {
namespace {

constexpr uint32_t kFirstSpecialStep = 0xfffffff0;  // the batch script, the extern step and salloc's shell

// What init leaves for the tasks, which are forked from the same process.
struct Step {
  std::string site{policy::kDefaultSiteDirectory};
  std::string sysfs = "/sys";
  bool applies_to_tasks = false;  // false if there are no rules, or the task is rankrun's agent
  std::vector<plan::Rule> rules;
  policy::Facts facts;
  std::optional<Error> problem;  // for each task to report
};

Step& this_step() {
  static Step step;
  return step;
}

template <class T>
T item(spank_t spank, spank_item_t which) {
  T value{};
  spank_get_item(spank, which, &value);
  return value;
}

Environment job_environment(spank_t spank) {
  std::vector<std::string> entries;
  for (char** entry = item<char**>(spank, S_JOB_ENV); entry != nullptr && *entry != nullptr; ++entry)
    entries.emplace_back(*entry);
  return Environment(std::move(entries));
}

Result<> read_arguments(Step& step, std::span<char*> arguments) {
  for (const std::string_view argument : arguments) {
    const std::string_view name = Environment::name_of(argument);
    if ((name != "site" && name != "sysfs") || !argument.substr(name.size()).starts_with("=/"))
      return fail("plugstack.conf: unknown argument " + in_quotes(argument), "Write site=/absolute/path.");
    std::string& folder = name == "site" ? step.site : step.sysfs;
    folder = argument.substr(name.size() + 1);
  }
  return {};
}

policy::Facts step_facts(spank_t spank, const Step& step, const Environment& environment) {
  policy::Facts facts{{.id = std::to_string(item<uint32_t>(spank, S_JOB_ID)),
                       .size = item<uint32_t>(spank, S_JOB_TOTAL_TASK_COUNT),
                       .nodes = item<uint32_t>(spank, S_JOB_NNODES),
                       .local_ranks = item<uint32_t>(spank, S_JOB_LOCAL_TASK_COUNT),
                       .starter = "srun",
                       .directory = std::string(environment.get("PWD").value_or(""))}};
  int count = 0;
  char** arguments = nullptr;
  if (spank_get_item(spank, S_JOB_ARGV, &count, &arguments) == ESPANK_SUCCESS)
    facts.job.arguments.assign(arguments, arguments + count);
  policy::read_queue(facts.job, environment);
  // slurmd's own word, not the job's.
  const char* node = std::getenv("SLURMD_NODENAME");
  facts.node.system_name = os::host_name();
  facts.node.name = node != nullptr ? node : facts.node.system_name;
  if (!policy::needs_inquiry(step.rules)) return facts;

  std::vector<gid_t> groups{item<gid_t>(spank, S_JOB_GID)};
  gid_t* others = nullptr;
  if (spank_get_item(spank, S_JOB_SUPPLEMENTARY_GIDS, &others, &count) == ESPANK_SUCCESS && others != nullptr)
    std::copy_if(others, others + count, std::back_inserter(groups),
                 [&](gid_t id) { return id != groups[0]; });
  policy::read_user(facts.job, item<uid_t>(spank, S_JOB_UID), groups);
  policy::read_hardware(facts.node, step.sysfs);
  const auto nodes = expand_host_list(environment.get("SLURM_JOB_NODELIST").value_or(""));
  const auto cpus = starters::slurm_cpu_counts(nodes.value_or(std::vector<std::string>()),
                                               environment.get("SLURM_JOB_CPUS_PER_NODE").value_or(""));
  const auto own_cpus = cpus.find(facts.node.name);
  facts.job.node_cpus = own_cpus != cpus.end() ? own_cpus->second : item<uint16_t>(spank, S_JOB_NCPUS);
  return facts;
}

policy::Evaluator evaluator_for(const Step& step) {
  std::vector<const plan::Rule*> order;
  order.reserve(step.rules.size());
  for (const plan::Rule& rule : step.rules) order.push_back(&rule);
  return {std::move(order), step.facts};
}

plan::RankPlace place_of(spank_t spank, uint32_t local_rank) {
  uint32_t rank = 0;
  spank_get_item(spank, S_JOB_LOCAL_TO_GLOBAL_ID, local_rank, &rank);
  return {rank, local_rank, item<uint32_t>(spank, S_JOB_LOCAL_TASK_COUNT),
          item<uint32_t>(spank, S_JOB_NODEID)};
}

void log_error(const Error& error) {
  const std::string text = render(error);
  slurm_error("%s", std::string(trim(text)).c_str());
}

Result<> begin_step(spank_t spank, Step& step) {
  // What a batch script starts gets the rules then, from srun or from rankrun.
  if (item<uint32_t>(spank, S_JOB_STEPID) >= kFirstSpecialStep) return {};
  policy::Policy site;
  RANKRUN_TRY(policy::add_folder(site, step.site, plan::Layer::kSite, policy::Owners::kOnlyRoot));
  step.rules = std::move(site.rules);
  // Slurm's controller runs that one itself.
  std::erase_if(step.rules, [](const plan::Rule& rule) { return rule.origin.ends_with("/job_submit.lua"); });
  if (step.rules.empty()) return {};
  Environment environment = job_environment(spank);
  policy::undo_recorded_changes(environment);
  step.facts = step_facts(spank, step, environment);

  // rankrun, as an agent or before a task's program, knows the real job and applies the rules itself.
  const auto& arguments = step.facts.job.arguments;
  const bool is_agent =
      arguments.size() >= 3 &&
      (arguments[1] == "--srun-task" || (arguments[1] == "--agent" && arguments[2] == "--name-from"));
  step.applies_to_tasks = !is_agent;
  if (!step.applies_to_tasks) {
    for (plan::Rule& rule : step.rules) rule.rejection.reset();
  }
  policy::Evaluator evaluator = evaluator_for(step);
  policy::TracedEnvironment own(os::own_environment(), "slurmstepd");
  RANKRUN_ASSIGN(const auto rule_effects,
                 evaluator.apply_to_agent(own, place_of(spank, 0), environment, true));
  for (const Error& problem : policy::apply_to_this_process(rule_effects)) log_error(problem);
  return {};
}

// Only root can raise a hard limit, so the limits are worked out before the task becomes the user's.
Result<> raise_hard_limits(spank_t spank, const Step& step) {
  const auto has_limits = [](const plan::Rule& rule) { return !rule.limits.empty(); };
  if (!step.applies_to_tasks || step.problem || std::ranges::none_of(step.rules, has_limits)) return {};
  policy::TracedEnvironment traced(job_environment(spank), "the caller");
  RANKRUN_ASSIGN(const auto rule_effects,
                 evaluator_for(step).apply_to_rank(traced, place_of(spank, item<int>(spank, S_TASK_ID))));
  for (const plan::LimitChange& limit : rule_effects.limits)
    os::try_raising_hard_limit(limit.resource, limit.value);
  return {};
}

void set_job_environment(spank_t spank, const Environment& current, const Environment& wanted) {
  for (const std::string& entry : current.entries()) {
    const std::string name(Environment::name_of(entry));
    if (!wanted.has(name)) spank_unsetenv(spank, name.c_str());
  }
  for (const std::string& entry : wanted.entries()) {
    const std::string name(Environment::name_of(entry));
    const auto value = wanted.get(name);
    if (value && value != current.get(name))
      spank_setenv(spank, name.c_str(), std::string(*value).c_str(), 1);
  }
}

Result<> begin_task(spank_t spank, const Step& step) {
  if (step.problem) return fail(*step.problem);
  // So that a rankrun in the task, or the agent that is the task, follows the same files.
  const bool is_agent = !step.rules.empty() && !step.applies_to_tasks;
  spank_setenv(spank, std::string(policy::kSiteVariable).c_str(), step.site.c_str(), is_agent ? 1 : 0);
  if (!step.applies_to_tasks) return {};

  const Environment current = job_environment(spank);
  Environment before = current;
  policy::undo_recorded_changes(before);
  policy::TracedEnvironment traced(before, "the caller");
  policy::Evaluator evaluator = evaluator_for(step);
  const plan::RankPlace place = place_of(spank, item<int>(spank, S_TASK_ID));
  RANKRUN_ASSIGN(const auto rule_effects, evaluator.apply_to_rank(traced, place));
  Environment after = traced.environment();
  policy::add_undo_record(after, before);
  // Slurm is about to set the submitter's limits from these.
  after.unset_if([&](std::string_view name) {
    return std::ranges::any_of(rule_effects.limits, [&](const plan::LimitChange& limit) {
      return lowercase(name) == format("slurm_rlimit_{}", os::limit_kind(limit.resource).name);
    });
  });
  set_job_environment(spank, current, after);

  std::vector<Error> warnings = policy::apply_to_this_process({.limits = rule_effects.limits});
  warnings.insert(warnings.end(), evaluator.warnings().begin(), evaluator.warnings().end());
  if (place.local_rank != 0) return {};
  for (const Error& warning : warnings) slurm_spank_log("rankrun: warning: %s", warning.message.c_str());
  return {};
}

}  // namespace
}  // namespace rankrun

// A failure here would drain the node. The tasks report it instead, to the user, and fail.
int slurm_spank_init(spank_t spank, int ac, char* argv[]) {
  using namespace rankrun;
  if (spank_context() != S_CTX_REMOTE) return ESPANK_SUCCESS;
  Step& step = this_step();
  const auto begun =
      read_arguments(step, {argv, static_cast<size_t>(ac)}).and_then([&] { return begin_step(spank, step); });
  if (!begun) step.problem = begun.error();
  return ESPANK_SUCCESS;
}

int slurm_spank_task_init_privileged(spank_t spank, int /*ac*/, char* /*argv*/[]) {
  using namespace rankrun;
  if (const auto raised = raise_hard_limits(spank, this_step()); !raised)
    this_step().problem = raised.error();
  return ESPANK_SUCCESS;
}

int slurm_spank_task_init(spank_t spank, int /*ac*/, char* /*argv*/[]) {
  using namespace rankrun;
  const auto begun = begin_task(spank, this_step());
  if (begun) return ESPANK_SUCCESS;
  // This is the task's own process. Returning an error would be ignored for an "optional" plugin.
  log_error(begun.error());
  std::_Exit(kStatusOwnFailure);
}
