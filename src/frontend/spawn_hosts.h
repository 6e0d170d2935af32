// Reads the hosts that a spawn names by its keys host, hostfile, add-host and add-hostfile. The launch calls
// read_spawn_hosts(), on its file thread if a file is named, and hands the result to its Tree.
#pragma once

#include <string>
#include <vector>

#include "plan/calls.h"
#include "plan/hosts.h"

namespace rankrun::frontend {

struct SpawnHosts {
  std::vector<plan::Host> added;
  std::vector<std::string> lists;  // for each program; empty for any host
};

bool names_host_files(const std::vector<plan::SpawnedProgram>& programs);
Result<SpawnHosts> read_spawn_hosts(const std::vector<plan::SpawnedProgram>& programs);

}  // namespace rankrun::frontend
