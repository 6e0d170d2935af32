// Option tables. One table feeds the parser and --help.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/request.h"

namespace rankrun::cli {

// What an option can see and change.
struct Parsing {
  Request& request;
  const Environment& caller;
};

struct Option {
  std::string_view names;  // spellings, separated by spaces
  std::string_view value;  // the value's name in --help; empty for a switch
  std::string_view help;   // empty: accepted, but not listed
  // An error's message is written to follow the option's name: "needs a whole number".
  Result<> (*apply)(Parsing& parsing, std::string_view value);
};

struct OptionGroup {
  std::string_view title;
  std::span<const Option> options;
};

std::span<const OptionGroup> native_options();
// Two of its groups.
std::span<const Option> policy_options();
std::span<const Option> diagnosis_options();

}  // namespace rankrun::cli
