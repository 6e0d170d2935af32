// What a rank really runs. Its command is often a wrapper script, and the MPI program is somewhere below it.
//
// The functions that take a plan::Program read its files, and so belong in the keeper. Those that take a pid
// read only /proc.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "plan/job_spec.h"

namespace rankrun::ranks {

bool is_mpi_library(std::string_view path);
std::optional<std::string> mapped_mpi_library(pid_t pid);
bool is_open_mpi(std::string_view library);
// Of a process that speaks PMIx: its MPI library, if that is known to have no ULFM.
std::optional<std::string> mapped_library_without_ulfm(pid_t pid);
// Those that the program's file names. The program may stand behind env.
std::vector<std::string> linked_libraries(const plan::Program& program, const Environment& environment);
std::optional<std::string> linked_mpi_library(const plan::Program& program, const Environment& environment);

// A shell, or a program such as timeout that only runs another.
bool is_wrapper(pid_t pid);
// Among a rank's process and its descendants: the one with an MPI library, or else the first that is not a
// shell or another wrapper.
pid_t working_process(pid_t rank_pid);
// Whether that process, or the rank's own, is stopped.
bool is_rank_stopped(pid_t rank_pid);
// Those of its descendants that have an MPI library.
std::vector<pid_t> mpi_processes_below(pid_t ancestor);

// Whether the command, or the script that it runs, names Python.
bool runs_python(const plan::Program& program, const Environment& environment);
// Unless the user has asked Open MPI for another kind of buffering.
bool wants_whole_lines(const Environment& environment);
// For an Open MPI program that was not known for one until it made contact, as behind a wrapper script.
void bring_out_whole_lines(pid_t pid);
Environment environment_of(pid_t pid);

}  // namespace rankrun::ranks
