// mpiexec's files of options. Hydra and Intel MPI each look for some in fixed places, and -configfile names
// one. A line that has no program holds for the whole job. Lines with programs are left for
// cli/command_line.cc, through Parsing::program_file.
#pragma once

#include "cli/options.h"

namespace rankrun::cli::mpiexec {

// Called before the command line is read, which therefore beats these files.
Result<> read_default_config_files(Parsing& parsing);

// The action of -configfile.
Result<> use_config_file(Parsing& parsing, std::string_view path);

}  // namespace rankrun::cli::mpiexec
