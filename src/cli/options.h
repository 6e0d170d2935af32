// Option tables. One table feeds the parser, --help, the man page and the shells' completion.
//
// To add an option, give Request a field, and add a row to a table whose `apply` stores the value there.
// cli/values.h has the readers for each kind of value.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/mpiexec_settings.h"
#include "cli/open_mpi_settings.h"
#include "cli/request.h"

namespace rankrun::cli {

// Gives a file's contents, or fails if it has more than `limit` bytes.
using FileReader = std::function<Result<std::string>(const std::string& path, size_t limit)>;

// The state of one command line while it is read: all that an option's action can see and change.
struct Parsing {
  Request& request;
  const Environment& caller;  // the variables that rankrun was started with
  FileReader read_file;
  FileLookup files;
  ProgramRequest program;                  // the one whose options are being read
  std::string_view key;                    // the first value of an option that takes two
  std::string_view command;                // the name that rankrun was called by
  std::span<const std::string> arguments;  // the whole command line
  OpenMpiSettings open_mpi;
  MpiexecSettings mpiexec;

  // What the dialects can act on only when they have seen every option.
  std::string program_file;                // a file that lists the programs, as --app's does
  std::string_view program_file_option;    // the option that named it, for messages
  bool program_file_stands_alone = false;  // its programs get none of the command line's options
  bool is_in_program_file = false;
  bool skips_lines_without_program = false;  // of that file, since the dialect has read them
  bool lists_each_rank = false;              // each rank's host is given, as in a rank file
  std::optional<uint32_t> least_hosts;       // the low bound of srun's -N
  bool spreads_over_sockets = true;          // false after srun's -m X:block
  bool has_program_rules = false;            // srun's --multi-prog
  bool has_exports = false;                  // srun's --export
};

// One row of a table.
struct Option {
  std::string_view names;  // spellings, separated by spaces
  std::string_view value;  // its name in --help: none for a switch, "[X]" if optional, "K V" for two
  std::string_view help;   // empty: accepted, but not listed
  // An error's message is written to follow the option's name: "needs a whole number".
  Result<> (*apply)(Parsing& parsing, std::string_view value);
};

// The options under one heading of --help.
struct OptionGroup {
  std::string_view title;
  std::span<const Option> options;
};

// rankrun's own options, in the order of --help.
std::span<const OptionGroup> native_options();
// Four of its groups.
std::span<const Option> placement_options();
std::span<const Option> policy_options();
std::span<const Option> resilience_options();
std::span<const Option> diagnosis_options();

}  // namespace rankrun::cli
