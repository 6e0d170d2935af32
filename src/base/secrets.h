// Guesses which environment variables hold passwords, tokens or keys, from their names and the form of their
// values. What prints or saves an environment asks looks_secret() about each variable.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "base/text.h"

namespace rankrun {

inline bool has_secret_name(std::string_view name) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"*token*", "*secret*", "*passw*", "*passphrase*", "*credential*", "*cookie*", "*key", "*key_*",
       "*_keys", "*_auth", "*_auth_*", "*_pass", "*_pwd", "*jwt*", "*precondition_transports"});
  return matches_any(kNames, lowercase(name));
}

// Whether a variable's value should be kept out of what is shown or saved.
inline bool looks_secret(std::string_view name, std::string_view value) {
  // Launchers repeat their options in variables: SLURM_EXPORT_ENV=ALL,API_KEY=...
  auto before_equals = split(value, '=');
  before_equals.pop_back();
  for (const std::string_view text : before_equals) {
    if (has_secret_name(text.substr(text.find_last_of(",; ") + 1))) return true;
  }
  return has_secret_name(name) || matches("*://*:*@*", value) ||
         value.find("-----BEGIN") != std::string_view::npos;
}

}  // namespace rankrun
