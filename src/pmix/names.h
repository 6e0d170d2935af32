// The names that rankrun's jobs and servers have in PMIx. A job's namespace is its id with a prefix.
#pragma once

#include <string>
#include <string_view>

namespace rankrun::pmix {

inline constexpr std::string_view kServerName = "rankrun-server";
inline constexpr std::string_view kNamespacePrefix = "rankrun-";

inline std::string namespace_of(std::string_view job) { return std::string(kNamespacePrefix).append(job); }

inline std::string job_in(std::string_view name_space) {
  return std::string(name_space.starts_with(kNamespacePrefix) ? name_space.substr(kNamespacePrefix.size())
                                                              : name_space);
}

}  // namespace rankrun::pmix
