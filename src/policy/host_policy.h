// The whole of a job's policy on one host: built-in settings, files and the command line, in their order.
//
// evaluate() runs every rule once, for the ranks and for the agent, and keeps the effects. Ranks that the
// rules cannot tell apart share one result, so environment_of() is quick however many there are.
#pragma once

#include <functional>
#include <map>

#include "policy/evaluator.h"
#include "policy/provenance.h"

namespace rankrun::policy {

class HostPolicy {
 public:
  // The variables that follow from a rank's CPUs and GPUs.
  using PlaceVariables = std::function<std::vector<plan::VariableEdit>(const plan::RankPlace&)>;
  // Lets "rankctl policy check" describe another job or node than the real one.
  using FactEditor = std::function<void(Facts&)>;

  // Changes nothing outside itself.
  static Result<HostPolicy> evaluate(const plan::JobSpec& spec, const plan::HostFacts& host,
                                     const PlaceVariables& place_variables,
                                     const FactEditor& edit_facts = {});

  const RuleEffects& effects_of(Rank rank) const { return effects_.at(effects_index(rank)).rule_effects; }
  // Without the rank's identity.
  Environment environment_of(Rank rank, const std::vector<plan::VariableEdit>& place_variables) const;
  const RuleEffects& agent_effects() const { return agent_effects_; }
  bool has_hooks() const;

  const std::set<Error>& warnings() const { return warnings_; }
  const Provenances& provenances() const { return provenances_; }

 private:
  class Builder;

  struct Group {
    IdSet ranks;
    RuleEffects rule_effects;
    std::optional<Environment> ready;  // the result, for ranks whose place sets no variable
  };

  size_t effects_index(Rank rank) const;

  Environment host_environment_;
  std::vector<Group> effects_;
  RuleEffects agent_effects_;
  std::set<Error> warnings_;
  Provenances provenances_;
};

// Changes this process's own variables and limits. Gives what could not be done.
std::vector<Error> apply_to_this_process(const RuleEffects& rule_effects);

}  // namespace rankrun::policy
