#include "policy/provenance.h"

#include <algorithm>
#include <set>

#include "base/secrets.h"
#include "os/limits.h"

namespace rankrun::policy {
namespace {

constexpr std::string_view kMask = "<hidden>";
constexpr size_t kLongestShownValue = size_t{1} << 17;

std::set<std::string> wanted_names(const std::vector<std::string>& wanted, const TracedEnvironment& traced,
                                   bool of_agent) {
  std::set<std::string> names;
  const bool wants_all = std::ranges::count(wanted, "all") > 0;
  for (const TracedEnvironment::Entry& entry : traced.entries()) {
    if (wants_all || matches_any(wanted, entry.name)) names.insert(entry.name);
  }
  // An agent is of interest only where a rule has touched it.
  if (of_agent) return names;
  for (const std::string& entry : traced.environment().entries()) {
    if (matches_any(wanted, Environment::name_of(entry))) names.emplace(Environment::name_of(entry));
  }
  for (const std::string& name : wanted) {
    if (name != "all" && name.find('*') == std::string::npos && !name.starts_with("limit."))
      names.insert(name);
  }
  return names;
}

void mask_secrets(plan::Provenance& provenance) {
  const auto is_secret = [&](const plan::Step& step) {
    return step.value && looks_secret(provenance.name, *step.value);
  };
  for (plan::Step& step : provenance.steps) {
    if (is_secret(step)) step.value = kMask;
  }
}

}  // namespace

void collect_provenances(Provenances& provenances, const std::vector<std::string>& wanted,
                         const TracedEnvironment& traced, const std::vector<plan::LimitChange>& limits,
                         bool of_agent, const IdSet& ranks) {
  for (const std::string& name : wanted_names(wanted, traced, of_agent)) {
    plan::Provenance provenance{name, of_agent, traced.steps_of(name)};
    const bool is_the_callers = !of_agent && !provenance.steps.empty() &&
                                provenance.steps.front().action == "has" &&
                                provenance.steps.front().value == provenance.steps.back().value;
    if (is_the_callers && !matches_any(wanted, name)) continue;
    if (std::ranges::count(wanted, name) == 0) mask_secrets(provenance);
    provenances[provenance].add(ranks);
  }
  std::map<std::string, std::vector<plan::Step>> limit_steps;
  for (const plan::LimitChange& limit : limits) {
    limit_steps[format("limit.{}", os::limit_kind(limit.resource).name)].push_back(
        {limit.origin, "set", os::limit_text(limit.resource, limit.value)});
  }
  for (const auto& [name, steps] : limit_steps) {
    if (std::ranges::count(wanted, "all") > 0 || matches_any(wanted, name))
      provenances[{name, of_agent, steps}].add(ranks);
  }
}

std::string provenance_text(const plan::Provenance& provenance, std::string_view where) {
  const auto value = provenance.steps.empty() ? std::nullopt : provenance.steps.back().value;
  std::string text = format("{}{}  {}\n", printable(provenance.name),
                            value ? "=" + printable(*value, kLongestShownValue) : " is not set", where);
  for (const plan::Step& step : provenance.steps) {
    text += format("    {}: {}{}\n", step.origin, step.action,
                   step.value ? " -> " + printable(*step.value, kLongestShownValue) : "");
  }
  return text;
}

}  // namespace rankrun::policy
