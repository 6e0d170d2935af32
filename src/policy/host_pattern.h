// One item of a host list, such as "n[01-64]" or "gpu*", matched without being expanded.
#pragma once

#include <string_view>

namespace rankrun::policy {

bool is_host_pattern(std::string_view pattern);
bool matches_host(std::string_view pattern, std::string_view name);

}  // namespace rankrun::policy
