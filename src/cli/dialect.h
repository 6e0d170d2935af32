// A dialect is another launcher's way of spelling a job. Every dialect fills in the same Request, so nothing
// outside this folder knows which was used.
//
// parse_command_line() calls `begin`, applies each option from `options`, and calls `finish`. To add a
// dialect, define it in a dialect_*.cc, and list it in command_line.cc.
#pragma once

#include "cli/options.h"

namespace rankrun::cli {

// How an option's name may be written.
enum class Syntax : uint8_t {
  kExact,      // rankrun's own
  kAnyDashes,  // Open MPI: one dash or two
  kAnyCase,    // Hydra: the same, in either case
  kGetopt,     // srun: letters that can be run together, and long names that can be cut short
};

struct Dialect {
  std::string_view name;
  std::string_view commands;  // the names that select it, separated by spaces
  Syntax syntax = Syntax::kExact;
  std::span<const Option> options;         // rankrun's own long options come after these
  Result<> (*begin)(Parsing&) = nullptr;   // sets that launcher's defaults, and reads its variables
  Result<> (*finish)(Parsing&) = nullptr;  // settles what depends on several options or programs
};

extern const Dialect kOpenMpiDialect, kHydraDialect, kSrunDialect;

}  // namespace rankrun::cli
