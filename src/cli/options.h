// Option tables. One table feeds the parser, --help, the man page and the shells' completion.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/request.h"

namespace rankrun::cli {

using FileReader = std::function<Result<std::string>(const std::string& path, size_t limit)>;

// What an option can see and change.
struct Parsing {
  Request& request;
  const Environment& caller;
  FileReader read_file;
  ProgramRequest program;  // the one whose options are being read
  std::string_view key;    // the first value of an option that takes two

  // What the dialects can act on only when they have seen every option.
  std::string program_file;
  std::string_view program_file_option;
  bool lists_each_rank = false;
  std::optional<uint32_t> least_hosts;
  bool spreads_over_sockets = true;
  bool has_program_rules = false;
  bool has_exports = false;
};

struct Option {
  std::string_view names;  // spellings, separated by spaces
  std::string_view value;  // its name in --help: none for a switch, "[X]" if optional, "K V" for two
  std::string_view help;   // empty: accepted, but not listed
  // An error's message is written to follow the option's name: "needs a whole number".
  Result<> (*apply)(Parsing& parsing, std::string_view value);
};

struct OptionGroup {
  std::string_view title;
  std::span<const Option> options;
};

std::span<const OptionGroup> native_options();
// Three of its groups.
std::span<const Option> placement_options();
std::span<const Option> policy_options();
std::span<const Option> diagnosis_options();

}  // namespace rankrun::cli
