// Decides whose options a command line has. parse_command_line() calls choose_dialect() before it reads any.
//
// A leading --dialect decides, and otherwise the name that rankrun was called by. Every MPI has an mpirun and
// an mpiexec, so for those two names the first of these that has an answer decides:
//
//   1. RANKRUN_DIALECT
//   2. the options, if one dialect knows more of them than the others
//   3. the MPI library that the program is linked with
//   4. the launcher of the same name further on PATH
//   5. the name: mpirun is Open MPI's, and mpiexec Hydra's
#pragma once

#include "cli/dialect.h"

namespace rankrun::cli {

inline constexpr Dialect kOwnDialect{"rankrun", "rankrun"};

struct DialectChoice {
  const Dialect* dialect = &kOwnDialect;
  MpiInstallation installation;  // its launcher is known for every dialect of an MPI
};

// Takes a leading --dialect off `arguments`.
Result<DialectChoice> choose_dialect(std::string_view invoked_as, std::span<const std::string>& arguments,
                                     const Environment& caller, const FileLookup& files);

// By any of its names. Null if there is none.
const Dialect* find_dialect(std::string_view name);

// For --version: the words by which tools such as Horovod know that launcher.
std::string_view launcher_title(Launcher launcher);

}  // namespace rankrun::cli
