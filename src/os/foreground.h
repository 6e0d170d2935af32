// For a command that rankctl runs on the user's behalf, such as a pool's. Ranks and agents are started by
// os/spawn.h instead.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/environment.h"
#include "base/error.h"

namespace rankrun::os {

// Starts a command as a shell script would: in this process's group, on its terminal and descriptors.
// It gets SIGTERM if this process dies first.
Result<pid_t> start_in_foreground(const std::vector<std::string>& command, const Environment& environment);

// The process that connected a local socket; none if it is in a pid namespace that cannot be seen from here.
std::optional<pid_t> peer_process(int socket);

}  // namespace rankrun::os
