// What --explain and "rankctl policy check" tell about variables.
#pragma once

#include <map>

#include "policy/traced_environment.h"

namespace rankrun::policy {

inline constexpr std::string_view kIdentityOrigin = "built-in: who the rank is";

// The ranks that each provenance is true of.
using Stories = std::map<plan::Provenance, IdSet>;

// Adds the provenances of the `wanted` names, patterns or "all". Secrets that are not asked for by name are
// masked here, on the host, so that they never travel.
void collect_provenances(Stories& provenances, const std::vector<std::string>& wanted,
                         const TracedEnvironment& traced, const std::vector<plan::LimitChange>& limits,
                         bool of_agent, const IdSet& ranks);

// "NAME=value" with `where` after it, and then a line for each step.
std::string provenance_text(const plan::Provenance& provenance, std::string_view where);

}  // namespace rankrun::policy
