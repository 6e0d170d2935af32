// The files that Open MPI takes MCA parameters from. A line is "name = value", or has -x and --mca options.
//
// From the weakest to the strongest, parameters come from the installation's files, the user's, --tune and
// -am, variables, the command line, and the installation's override file. In version 5, --tune beats the
// variables. The dialect calls these functions so that the later source is the stronger.
#pragma once

#include "cli/options.h"

namespace rankrun::cli::open_mpi {

// The installation's and the user's files, and the installation's default host file. None need exist. The MPI
// library reads its own parameters from them, so those are not passed on.
void read_default_files(Parsing& parsing);
void read_override_file(Parsing& parsing);

// --tune and -am. Every parameter is passed on to the ranks, unless a stronger source has set it.
Result<> read_named_files(Parsing& parsing, std::string_view list);

}  // namespace rankrun::cli::open_mpi
