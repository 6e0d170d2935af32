// A variable's provenance is the list of steps that gave it its value: what --explain and "rankctl policy
// check" show. Each host collects them from its TracedEnvironment, and the front end prints them.
#pragma once

#include <map>

#include "policy/traced_environment.h"

namespace rankrun::policy {

inline constexpr std::string_view kIdentityOrigin = "built-in: who the rank is";

// The ranks that each provenance is true of.
using Provenances = std::map<plan::Provenance, IdSet>;

// Adds the provenances of the `wanted` names, patterns or "all". Secrets that are not asked for by name are
// masked here, on the host, so that they never travel.
void collect_provenances(Provenances& provenances, const std::vector<std::string>& wanted,
                         const TracedEnvironment& traced, const std::vector<plan::LimitChange>& limits,
                         bool of_agent, const IdSet& ranks);

// "NAME=value" with `where` after it, and then a line for each step.
std::string provenance_text(const plan::Provenance& provenance, std::string_view where);

}  // namespace rankrun::policy
