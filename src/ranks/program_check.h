// Finds a program on this host, and what would keep it from running, before any rank is started.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "os/spawn.h"
#include "plan/job_spec.h"

namespace rankrun::ranks {

// A command with its path, arguments, environment and directory. Errors do not name the host.
Result<os::Command> find_program(const plan::Program& program, Environment environment);

// Asks a program's dynamic loader whether every library is there. That costs as much as starting the program,
// so it asks only once for programs that the loader cannot tell apart.
class LibraryCheck {
 public:
  Result<> check(const os::Command& command);

 private:
  std::set<std::vector<std::string>> passed_;
};

}  // namespace rankrun::ranks
