// The whole of a job's policy on one host: built-in settings, files and the command line, in their order.
#pragma once

#include <functional>
#include <map>

#include "policy/evaluator.h"
#include "policy/stories.h"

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

  const Treatment& treatment_of(Rank rank) const { return treatments_.at(treatment_index(rank)).treatment; }
  // Without the rank's identity.
  Environment environment_of(Rank rank, const std::vector<plan::VariableEdit>& place_variables) const;
  const Treatment& agent_treatment() const { return agent_treatment_; }
  bool has_hooks() const;

  const std::set<Error>& warnings() const { return warnings_; }
  const Stories& stories() const { return stories_; }

 private:
  class Builder;

  struct Group {
    IdSet ranks;
    Treatment treatment;
    std::optional<Environment> ready;  // the result, for ranks whose place sets no variable
  };

  size_t treatment_index(Rank rank) const;

  Environment host_environment_;
  std::vector<Group> treatments_;
  Treatment agent_treatment_;
  std::set<Error> warnings_;
  Stories stories_;
};

// Changes this process's own variables and limits. Gives what could not be done.
std::vector<Error> treat_this_process(const Treatment& treatment);

}  // namespace rankrun::policy
