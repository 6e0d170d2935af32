// Turns a TOML policy file into Rules, checking every key and type. Errors start with "path:line".
#pragma once

#include "policy/policy.h"

namespace rankrun::policy {

// Adds the rules and options of a TOML file.
Result<> read_rules(Policy& policy, std::string_view text, const std::string& path, Layer layer);

// How a file spells these: "node_prolog", "prepend".
std::string_view hook_key(Hook::Moment moment);
std::string_view change_key(Change::Kind kind);

}  // namespace rankrun::policy
