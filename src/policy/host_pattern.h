// Matches a host's name against one item of a host list, such as "n[01-64]" or "gpu*", without expanding it.
// Rules use these in `when.host`.
#pragma once

#include <string_view>

namespace rankrun::policy {

// Whether its brackets pair up and hold ranges, and it has few enough wildcards to match quickly.
bool is_host_pattern(std::string_view pattern);
// `pattern` must have passed is_host_pattern(). Leading zeros count: "n[01-04]" does not match "n1".
bool matches_host(std::string_view pattern, std::string_view name);

}  // namespace rankrun::policy
