// How the front end reads host files, app files and the like. It is the cli::FileReader of a real launch.
#pragma once

#include <string>

#include "base/error.h"
#include "cli/mpi_installation.h"

namespace rankrun::frontend {

// A file that the command line names. A policy can make a launch be planned twice, and a pipe such as
// <(command) can be read only once, so what a pipe gave is remembered.
Result<std::string> read_user_file(const std::string& path, size_t limit);

// This host's files, for telling which MPI is in use. `caller` must outlive it.
cli::FileLookup local_file_lookup(const Environment& caller);

}  // namespace rankrun::frontend
