// rankctl policy check: runs the code of a launch on a job that is only described.
#include <unistd.h>

#include <algorithm>

#include "base/shell_words.h"
#include "ctl/commands.h"
#include "ctl/policy_check_options.h"
#include "ctl/words.h"
#include "frontend/submission.h"
#include "os/fd.h"
#include "os/files.h"
#include "os/host.h"
#include "policy/built_in.h"
#include "policy/host_policy.h"
#include "policy/rule_reader.h"

namespace rankrun::ctl {
namespace {

Environment described_caller(const PolicyCheck& check) {
  Environment caller = os::own_environment();
  for (const std::string& entry : check.variables) {
    const std::string_view name = Environment::name_of(entry);
    caller.set(name, std::string_view(entry).substr(std::min(name.size() + 1, entry.size())));
  }
  if (check.sysfs) caller.set(policy::kSysfsVariable, *check.sysfs);
  return caller;
}

Result<policy::Policy> policy_to_check(const PolicyCheck& check, const Environment& caller) {
  std::vector<std::string> site = check.site_files;
  if (check.site) site.insert(site.begin(), *check.site);
  if (site.empty()) return policy::load_policy(caller, check.files);
  policy::Policy loaded;
  for (const std::string& path : site) RANKRUN_TRY(policy::add_path(loaded, path, plan::Layer::kSite));
  for (const std::string& path : check.files)
    RANKRUN_TRY(policy::add_path(loaded, path, plan::Layer::kPolicyOption));
  return loaded;
}

// The job that the options describe. The node to check is its first, and the other ranks are spread evenly.
Result<plan::JobSpec> described_job(const PolicyCheck& check, const Environment& caller) {
  const uint64_t nodes = check.nodes.value_or(1);
  const uint64_t size =
      check.size.value_or(std::min<uint64_t>(nodes * check.local_ranks.value_or(1), plan::kMaxRanks));
  const uint64_t here = check.local_ranks.value_or((size + nodes - 1) / nodes);
  const uint64_t others = check.nodes ? nodes - 1 : (size + here - 1) / here - 1;
  if (here + others > size || (others == 0 && here != size))
    return fail(format("{} cannot be spread over {} with {} on this one", counted(size, "rank"),
                       counted(others + 1, "node"), here));
  std::vector<uint32_t> counts{static_cast<uint32_t>(here)};
  for (uint64_t node = 0; node < others; ++node)
    counts.push_back(static_cast<uint32_t>((size - here + node) / others));
  return plan::JobSpec{.id = "check",
                       .programs = {{check.program.empty() ? Arguments{"a.out"} : check.program,
                                     os::current_directory().value_or("/"),
                                     {},
                                     static_cast<uint32_t>(size)}},
                       .layout = plan::Layout::from_counts(counts),
                       .host_names = counted(counts.size(), "node"),
                       .inherited = {caller},
                       .starter = check.starter.value_or("local")};
}

void describe_facts(const PolicyCheck& check, policy::Facts& facts) {
  policy::JobFacts& job = facts.job;
  job.user = check.user.value_or(job.user);
  if (check.user || !check.groups.empty()) job.groups = check.groups;
  job.partition = check.partition.value_or(job.partition);
  job.account = check.account.value_or(job.account);
  job.node_cpus = check.node_cpus.value_or(job.local_ranks);
  policy::NodeFacts& node = facts.node;
  if (check.host) node.system_name.clear();
  node.cpus = check.cpus.value_or(node.cpus);
  if (check.memory) node.memory = *check.memory;
  if (check.contexts) node.devices = {{"hfi1_0", true, *check.contexts, *check.contexts}};
}

std::string check_report(const policy::Policy& loaded, const policy::HostPolicy& result,
                         const PolicyCheck& check, size_t local_ranks) {
  std::string text = loaded.files.empty() ? "There are no policy files.\n" : "";
  for (const std::string& file : loaded.files) text += format("{}: valid\n", file);
  for (const policy::OptionSetting& option : loaded.options) {
    if (!option.is_off)
      text += format("option {} {}\n    {}\n", option.name, option.value.value_or("on"), option.origin);
  }
  for (const auto& [provenance, ranks] : result.provenances()) {
    const bool is_built_in = std::ranges::all_of(provenance.steps, [](const plan::Step& step) {
      return step.action == "has" ||
             (step.origin.starts_with("built-in") && !step.origin.starts_with("built-in: --"));
    });
    if (is_built_in && check.explained.empty()) continue;
    std::string where = ranks.size() == local_ranks ? "in every rank" : "in rank " + ranks.text();
    if (provenance.of_agent) where = "in the agent";
    text += policy::provenance_text(provenance, where);
  }
  for (const policy::RuleEffects* effects : {&result.effects_of(0), &result.agent_effects()}) {
    for (const plan::Hook& hook : effects->hooks)
      text +=
          format("{} {}\n    {}\n", policy::hook_key(hook.moment), command_text(hook.arguments), hook.origin);
  }
  for (const Error& warning : result.warnings()) text += format("warning: {}\n", warning.message);
  return text;
}

Result<std::string> check_policy(const PolicyCheck& check) {
  const Environment caller = described_caller(check);
  RANKRUN_ASSIGN(const policy::Policy loaded, policy_to_check(check, caller));
  RANKRUN_TRY(policy::check_lua_syntax(loaded.rules));
  cli::Request request;
  RANKRUN_TRY(frontend::apply_options(request, caller, loaded.options));
  plan::PolicyInput& input = request.policy.input;
  input.transport = check.transport.value_or(input.transport);
  input.rules = loaded.rules;
  input.explained = check.explained.empty() ? Arguments{"all"} : check.explained;

  RANKRUN_ASSIGN(plan::JobSpec spec, described_job(check, caller));
  spec.policy = input;
  const auto edit_facts = [&](policy::Facts& facts) { describe_facts(check, facts); };
  std::vector<std::string> messages;
  RANKRUN_TRY(frontend::submit(request, spec, messages, edit_facts));
  spec.policy = input;
  spec.policy.transport_interface.clear();  // this host need not have the node's
  RANKRUN_TRY(policy::check_transport(spec));

  const plan::HostFacts host{.name = check.host.value_or(os::host_name()), .cpus = os::usable_cpus()};
  const auto no_variables = [](const plan::RankPlace&) { return std::vector<plan::VariableEdit>(); };
  RANKRUN_ASSIGN(const auto result, policy::HostPolicy::evaluate(spec, host, no_variables, edit_facts));
  std::string text = check_report(loaded, result, check, spec.layout.ranks_on(0).size());
  for (const std::string& message : messages) text += format("message: {}\n", message);
  return text;
}

}  // namespace

Result<int> run_policy(const Arguments& arguments) {
  const bool is_check = !arguments.empty() && arguments[0] == "check";
  const auto check = parse_policy_check({arguments.begin() + (is_check ? 1 : 0), arguments.end()});
  if (!is_check && !(check && check->wants_help))
    return fail("rankctl policy has one command, check", "See rankctl policy --help.");
  if (!check) return fail(check.error());
  RANKRUN_ASSIGN(const std::string text, check->wants_help ? policy_check_help() : check_policy(*check));
  return show(text);
}

}  // namespace rankrun::ctl
