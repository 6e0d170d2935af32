// A launcher's way of spelling a job: an option table and a syntax, over the one Request.
#pragma once

#include "cli/options.h"

namespace rankrun::cli {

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
  std::span<const Option> options;  // rankrun's own long options come after these
  Result<> (*begin)(Parsing&) = nullptr;
  Result<> (*finish)(Parsing&) = nullptr;  // request.programs is complete
};

extern const Dialect kOpenMpiDialect, kHydraDialect, kSrunDialect;

}  // namespace rankrun::cli
