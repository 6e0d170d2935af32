// Finds a program on this host, and what would keep it from running, before any rank is started.
#pragma once

#include <string>
#include <vector>

#include "os/spawn.h"
#include "plan/job_spec.h"

namespace rankrun::ranks {

// A command with its path, arguments, environment and directory. Errors do not name the host.
Result<os::Command> find_program(const plan::Program& program, Environment environment);

// Asks the program's dynamic loader whether every library is there. It costs as much as starting the program.
Result<> check_libraries(const os::Command& command);

}  // namespace rankrun::ranks
