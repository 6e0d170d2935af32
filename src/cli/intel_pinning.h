// Reads Intel MPI's I_MPI_PIN_* variables, by which its launcher binds ranks. A value from -genv or -env
// counts as one from the environment does. One that cannot be obeyed gets a warning, and the default holds,
// as under Intel's launcher.
#pragma once

#include "cli/options.h"

namespace rankrun::cli::mpiexec {

// Intel's form of -binding, "pin=1;domain=omp;order=compact". It sets those variables for every program.
Result<> set_intel_binding(Parsing& parsing, std::string_view value);

// Gives the request its binding, once all programs are known.
Result<> settle_intel_pinning(Parsing& parsing);

}  // namespace rankrun::cli::mpiexec
