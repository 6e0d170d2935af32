// Applies policy rules to one program's ranks on a node, or to the node's agent. HostPolicy and the Slurm
// plugin each use it.
#pragma once

#include <map>
#include <memory>
#include <set>

#include "policy/sandbox.h"
#include "policy/traced_environment.h"

namespace rankrun::policy {

// What the rules came to, with every test made and every value computed. It can be applied to other
// environments without running Lua again.
struct RuleEffects {
  std::vector<Change> changes;            // in order, the locked ones last
  size_t locked_from = 0;                 // where in `changes` the locked ones begin
  std::vector<plan::LimitChange> limits;  // the last for a resource counts
  std::vector<Hook> hooks;

  void apply(Environment& environment) const;
  // Only the locked changes, which no other source of variables may override.
  void apply_locked(Environment& environment) const;
};

// Make one from the rules and the facts about a job and a node. Then call apply_to_rank() for each rank that
// the rules could tell apart, and apply_to_agent() for the agent.
//
// Each call goes through the rules in order, and makes the changes of those whose conditions hold in
// `traced`, so a later rule sees what an earlier one did. Limits and hooks are only returned: nothing is done
// to this process. A rule that rejects the job is an error. Lua is loaded only when a rule needs it.
class Evaluator {
 public:
  // `rules` is in the order in which they apply, and must outlive this.
  Evaluator(std::vector<const Rule*> rules, Facts facts)
      : rules_(std::move(rules)), facts_(std::move(facts)) {}

  Result<RuleEffects> apply_to_rank(TracedEnvironment& traced, const plan::RankPlace& place);
  // `caller` is what `forward` draws on. An agent that is root takes only names that are spelled out.
  Result<RuleEffects> apply_to_agent(TracedEnvironment& traced, const plan::RankPlace& first,
                                     const Environment& caller, bool exact_names_only = false);

  // Whether a rule can tell ranks apart, or has Lua that could see variables that do.
  bool mentions_rank() const;
  bool has_used_lua() const { return sandbox_ != nullptr; }
  // From all calls so far: scripts' messages, and locked rules that overrode the user.
  const std::set<Error>& warnings() const { return warnings_; }

 private:
  struct Pass;  // the state of one call

  Result<RuleEffects> apply_rules(Pass& pass);
  // Whether all of a rule's conditions hold. A condition holds if any of its choices does.
  Result<bool> applies(const Rule& rule, const Environment& environment);
  Result<bool> holds(const Condition& condition, const Rule& rule, const Environment& environment);
  // Carry out a rule that applies: one from TOML, or a Lua script.
  Result<> follow(const Rule& rule, Pass& pass);
  Result<> follow_script(const Rule& rule, Pass& pass);
  void make_change(const Change& change, const Rule& rule, Pass& pass);
  // Makes the change, with a warning for each variable in which it overrides the user.
  void apply_locked(const Change& change, TracedEnvironment& traced);
  // Starts Lua at the first call.
  Result<Sandbox*> sandbox();

  std::vector<const Rule*> rules_;
  Facts facts_;
  plan::RankPlace place_;
  std::unique_ptr<Sandbox> sandbox_;
  std::map<const Rule*, std::vector<Change>> script_changes_;  // a script runs once, not for each rank
  std::set<Error> warnings_;
};

// For the start of a message: "file:line: rule 'name'".
std::string rule_place(const Rule& rule, std::string_view origin);

// Compiles all Lua, even of rules that do not apply here.
Result<> check_lua_syntax(const std::vector<Rule>& rules);

}  // namespace rankrun::policy
