#pragma once

#include <array>
#include <string>
#include <string_view>

#include "base/text.h"

namespace rankrun {

// Whether a variable's value should be kept out of what is shown or saved.
inline bool looks_secret(std::string_view name, std::string_view value) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"*token*", "*secret*", "*passw*", "*passphrase*", "*credential*", "*cookie*", "*_key", "*_key_*",
       "*apikey*", "*_auth", "*_pass", "*_pwd", "*jwt*", "*precondition_transports"});
  return matches_any(kNames, lowercase(name)) || matches("*://*:*@*", value) ||
         value.starts_with("-----BEGIN");
}

}  // namespace rankrun
