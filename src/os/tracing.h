// Holds another process still for a moment, so that its registers and stack can be read.
#pragma once

#include <sys/types.h>

#include <functional>

#include "base/error.h"

namespace rankrun::os {

// Blocks, for some seconds if the process is slow to stop. `inspect` runs on another thread meanwhile.
// Stops one thread with ptrace, calls `inspect` as its tracer, and lets it go on as it was.
// An error says why the process cannot be traced.
Result<> while_stopped(pid_t pid, const std::function<void()>& inspect);

}  // namespace rankrun::os
