// What --explain and "rankctl policy check" tell about variables.
#pragma once

#include <map>

#include "policy/ledger.h"

namespace rankrun::policy {

inline constexpr std::string_view kIdentityOrigin = "built-in: who the rank is";

// The ranks that each story is true of.
using Stories = std::map<plan::Story, IdSet>;

// Adds the stories of the `wanted` names, patterns or "all". Secrets that are not asked for by name are
// masked here, on the host, so that they never travel.
void collect_stories(Stories& stories, const std::vector<std::string>& wanted, const Ledger& ledger,
                     const std::vector<plan::LimitChange>& limits, bool of_agent, const IdSet& ranks);

// "NAME=value" with `where` after it, and then a line for each step.
std::string story_text(const plan::Story& story, std::string_view where);

}  // namespace rankrun::policy
