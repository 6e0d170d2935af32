// What a program does when memory runs out. Each calls this once, as it starts.
#pragma once

namespace rankrun::os {

// From now on, an allocation that fails ends this process with a message and status 125, and not by SIGABRT.
void exit_when_out_of_memory();

// Output passes through buffers of some 100 kB. By default malloc gives each back to the kernel when it is
// freed, and the page faults that follow take a third of a loud job's time.
void keep_freed_buffers();

}  // namespace rankrun::os
