// The variables that Hydra, Intel MPI's launcher and PALS read, and what rankrun does with each. The table
// also feeds docs/options.md. The dialect's `begin` calls read_variables(), so that options beat variables.
#pragma once

#include "cli/options.h"

namespace rankrun::cli::mpiexec {

// One row of the table. Of two variables with one purpose, the later one wins.
struct Variable {
  enum class Treatment : uint8_t {
    kObeyed,
    kHarmless,  // it cannot change the job
    kWarnedOf,  // unless its value turns it off
  };
  // Whose launcher reads it. Intel's reads Hydra's too.
  Launcher owner;
  Treatment treatment;
  std::string_view names;    // separated by spaces; a '*' stands for anything
  std::string_view meaning;  // or, for a warning, why it is not obeyed
  Result<> (*apply)(Parsing& parsing, std::string_view value) = nullptr;  // null if it is read elsewhere
};

std::span<const Variable> variables();

// Settles whose script this is, as far as the variables tell, and applies that launcher's. One that cannot be
// obeyed gets a warning.
void read_variables(Parsing& parsing);

// Intel's launcher also obeys those of its variables that -genv or -env sets.
void read_passed_variable(Parsing& parsing, std::string_view name, std::string_view value);

}  // namespace rankrun::cli::mpiexec
