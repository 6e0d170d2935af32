// Whether a debugger here can read a rank's program and libraries from its own host's files. Fetching them
// from the rank's takes half a minute for a large program.
#pragma once

#include <sys/types.h>

#include <string>

namespace rankrun::inspect {

// On the rank's host: a line for each file of code that the process has mapped.
std::string describe_mapped_files(pid_t pid);
// On the debugger's.
bool has_same_files(std::string_view description);

}  // namespace rankrun::inspect
