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

// For a traced thread that is dying of a call to a bad address: moves it back to that call, so that its stack
// can be read. Returns false if it cannot, as on any processor but x86-64.
bool rewind_bad_call(pid_t thread);

}  // namespace rankrun::os
