// Threads, for the few calls that must block while the event loop goes on.
#pragma once

#include <functional>

namespace rankrun::os {

// Call it as a program starts. By default each thread reserves as much stack as "ulimit -s" allows, which HPC
// users set to gigabytes, and then no thread can start. This covers the threads of libraries too.
void limit_thread_stacks();

// Runs `body` on a detached thread. Gives 0 or an errno.
int start_thread(std::function<void()> body);

}  // namespace rankrun::os
