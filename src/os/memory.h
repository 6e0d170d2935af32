// What a program does when memory runs out. Each calls this once, as it starts.
#pragma once

namespace rankrun::os {

// From now on, an allocation that fails ends this process with a message and status 125, and not by SIGABRT.
void exit_when_out_of_memory();

}  // namespace rankrun::os
