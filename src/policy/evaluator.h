// Applies rules to one program's ranks on a node, or to the node's agent.
#pragma once

#include <map>
#include <memory>
#include <set>

#include "policy/sandbox.h"
#include "policy/traced_environment.h"

namespace rankrun::policy {

// What the rules came to, with every test made and every value computed.
struct RuleEffects {
  std::vector<Change> changes;  // in order, the locked ones last
  size_t locked_from = 0;
  std::vector<plan::LimitChange> limits;  // the last for a resource counts
  std::vector<Hook> hooks;

  void apply(Environment& environment) const;
  void apply_locked(Environment& environment) const;
};

class Evaluator {
 public:
  // `rules` is in the order in which they apply, and must outlive this.
  Evaluator(std::vector<const Rule*> rules, Facts facts)
      : rules_(std::move(rules)), facts_(std::move(facts)) {}

  Result<RuleEffects> treat_rank(TracedEnvironment& traced, const plan::RankPlace& place);
  // `caller` is what `forward` draws on. An agent that is root takes only names that are spelled out.
  Result<RuleEffects> treat_agent(TracedEnvironment& traced, const plan::RankPlace& first,
                                  const Environment& caller, bool exact_names_only = false);

  // Whether a rule can tell ranks apart, or has Lua that could see variables that do.
  bool mentions_rank() const;
  bool has_used_lua() const { return sandbox_ != nullptr; }
  const std::set<Error>& warnings() const { return warnings_; }

 private:
  struct Pass;

  Result<RuleEffects> treat(Pass& pass);
  Result<bool> applies(const Rule& rule, const Environment& environment);
  Result<bool> holds(const Condition& condition, const Rule& rule, const Environment& environment);
  Result<> follow(const Rule& rule, Pass& pass);
  Result<> follow_script(const Rule& rule, Pass& pass);
  void make_change(const Change& change, const Rule& rule, Pass& pass);
  void apply_locked(const Change& change, TracedEnvironment& traced);
  Result<Sandbox*> sandbox();

  std::vector<const Rule*> rules_;
  Facts facts_;
  plan::RankPlace place_;
  std::unique_ptr<Sandbox> sandbox_;
  std::map<const Rule*, std::vector<Change>> script_changes_;  // a script runs once, not for each rank
  std::set<Error> warnings_;
};

// "file:line: rule 'name'".
std::string rule_place(const Rule& rule, std::string_view origin);

// Compiles all Lua, even of rules that do not apply here.
Result<> check_lua_syntax(const std::vector<Rule>& rules);

}  // namespace rankrun::policy
