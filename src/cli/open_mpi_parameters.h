// The MCA parameters that speak to Open MPI's launcher. Those of the MPI library only pass through rankrun.
//
// Three tables account for every launcher parameter of versions 4 and 5: those that are obeyed, those that
// cannot change the job, and those that are refused. A parameter comes from --mca, from a variable, or from a
// file (cli/open_mpi_parameter_files.h), and many options are other names for one.
#pragma once

#include "cli/options.h"

namespace rankrun::cli::open_mpi {

// Applies a parameter that nothing in a --tune file may override. An error follows the parameter's name.
Result<> settle_parameter(Parsing& parsing, std::string_view name, std::string_view value);
// Applies it unless it is settled. What cannot be obeyed becomes a warning, which names `origin`.
void suggest_parameter(Parsing& parsing, std::string_view name, std::string_view value,
                       std::string_view origin);

// Applies the caller's OMPI_MCA_ and PRTE_MCA_ variables.
void read_parameter_variables(Parsing& parsing);

// For --help parameters.
std::string parameter_help();

}  // namespace rankrun::cli::open_mpi
