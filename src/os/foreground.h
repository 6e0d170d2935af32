#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/environment.h"
#include "base/error.h"

namespace rankrun::os {

// Starts a command as a shell script would: in this process's group, on its terminal and descriptors.
Result<pid_t> start_in_foreground(const std::vector<std::string>& command, const Environment& environment);

}  // namespace rankrun::os
