// The keys of rankrun-policy(5). The build fails if they are not those that the policy reader takes.
#include <set>

#include "manual/parts.h"
#include "os/limits.h"
#include "policy/rule_reader.h"

namespace rankrun::manual {
namespace {

struct PolicyKey {
  std::string_view name, value, meaning;
};

constexpr auto kRuleKeys = std::to_array<PolicyKey>({
    {"name", "STRING", "Names the rule in messages."},
    {"scope", R"("ranks" | "agent" | "both")",
     "Whose variables and limits change; by default the ranks'. Agent scope reaches rankrun's own "
     "processes on a node: the keeper, the PMIx server and, except in a pool, the agent."},
    {"when", "TABLE | LUA", "The rule applies only if every part holds. See Conditions."},
    {"locked", "BOOLEAN", "The rule is applied again after every other layer. Only in the site's files."},
    {"reject", "MESSAGE", "Ends the launch with status 125 before any rank starts."},
    {"unset", "PATTERNS", "Removes variables. In a pattern, * stands for any text."},
    {"forward", "PATTERNS", "Copies the caller's variables to the agent, whatever the scope."},
    {"default", "{ NAME = VALUE }", "Sets a variable that is not set. An empty one counts as set."},
    {"set", "{ NAME = VALUE }", "Sets a variable to a string or a whole number. Nothing in it is expanded."},
    {"compute", "{ NAME = LUA }", "Sets a variable to the result of an expression."},
    {"prepend", "{ NAME = DIRECTORIES }",
     "Puts entries first in a list with colons. One that is there moves."},
    {"append", "{ NAME = DIRECTORIES }", "Puts them last."},
    {"limits", "{ LIMIT = VALUE }", "Sets soft limits. See Limits."},
    {"node_prolog", "PROGRAM", "Runs once on each node, first. See Prologs and epilogs."},
    {"rank_prolog", "PROGRAM", "Runs for each rank, before any rank on that node starts."},
    {"rank_epilog", "PROGRAM", "Runs for each rank, after the job's last process on that node has ended."},
    {"node_epilog", "PROGRAM", "Runs once on each node, last."},
    {"hook_timeout", "SECONDS", "The time for each of the rule's programs; 30 by default."},
});

constexpr auto kConditionKeys = std::to_array<PolicyKey>({
    {"host", "LIST", "Hosts, as in n[01-64],gpu*. The listed name and the host's own are both tried."},
    {"partition", "NAMES", "Slurm's partition, or the queue of LSF, PBS or Grid Engine."},
    {"account", "NAMES", "The scheduler's account or project."},
    {"user", "NAMES", "The user that the ranks run as."},
    {"group", "NAMES", "Any of that user's groups."},
    {"program", "NAMES", "The program as it was typed, or its base name."},
    {"starter", "NAMES", "What started the agents, as for --starter. Under the Slurm plugin it is srun."},
    {"transport", "NAMES", "The value of --transport."},
    {"lua", "LUA", "A test. A nil result is an error."},
});

// The reader lists the keys of a table when `misspelt` gives it one that resembles none of them.
Result<std::string> key_items(std::span<const PolicyKey> keys, std::string_view misspelt) {
  policy::Policy policy;
  const auto read = policy::read_rules(policy, misspelt, "", policy::Layer::kSite);
  const std::string advice = read ? "" : read.error().advice;
  std::set<std::string_view> accepted;
  for (const std::string_view word : words(std::string_view(advice).substr(advice.find(':') + 1)))
    accepted.insert(word.substr(0, word.size() - 1));  // less its comma or full stop

  std::string text;
  for (const PolicyKey& key : keys) {
    if (!accepted.contains(key.name))
      return fail(format("the manual has the policy key {}, and the reader says: {}", key.name, advice));
    accepted.erase(key.name);
    text += roff_item(format("\\fB{}\\fR = {}", key.name, roff(key.value)), key.meaning);
  }
  if (accepted.empty()) return text;
  return fail("the manual lacks these policy keys: " + join(accepted, ", "),
              "Describe them in src/manual/policy_page.cc.");
}

std::string bold_list(const std::vector<std::string_view>& names) {
  std::string text;
  for (const std::string_view& name : names)
    text += format(".BR {} {}\n", roff(name), &name == &names.back() ? '.' : ',');
  return text;
}

}  // namespace

Result<> add_policy_page(Parts& parts) {
  RANKRUN_ASSIGN(parts["RULE_KEYS"], key_items(kRuleKeys, "[[rule]]\n0000000000 = 0\n"));
  RANKRUN_ASSIGN(parts["CONDITION_KEYS"], key_items(kConditionKeys, "[[rule]]\nwhen.0000000000 = 0\n"));

  std::vector<std::string_view> sizes;
  std::vector<std::string_view> counts;
  for (const os::LimitKind& kind : os::limit_kinds()) {
    std::vector<std::string_view>& names = kind.in_bytes ? sizes : counts;
    names.push_back(kind.name);
  }
  parts["SIZE_LIMITS"] = bold_list(sizes);
  parts["OTHER_LIMITS"] = bold_list(counts);

  std::vector<std::string_view> refused;
  for (const cli::OptionGroup& group : cli::native_options()) {
    for (const cli::Option& option : group.options) {
      const std::string_view key = words(option.names).back().substr(2);
      if (!policy::option_named(key)) refused.push_back(key);
    }
  }
  parts["REFUSED_OPTIONS"] = bold_list(refused);
  return {};
}

}  // namespace rankrun::manual
