// Looks through a rank's wrapper scripts at the program that does its work.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "plan/job_spec.h"

namespace rankrun::agent {

bool is_mpi_library(std::string_view path);
std::optional<std::string> mapped_mpi_library(pid_t pid);
// The one that the program's file names. The program may stand behind env.
std::optional<std::string> linked_mpi_library(const plan::Program& program, const Environment& environment);

// Among a rank's process and its descendants: the one with an MPI library, or else the first that is not a
// shell or another wrapper.
pid_t working_process(pid_t rank_pid);

}  // namespace rankrun::agent
