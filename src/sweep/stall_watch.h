// A sweep reads and writes its files on the event loop, which so stands still if their file system does. A
// thread then says so, and lets a signal end the process. Nothing that has been stored is harmed by that.
#pragma once

#include <string>

namespace rankrun::sweep {

// Call it once the signals are blocked.
void watch_for_stall(const std::string& folder);
// The loop calls it several times a second.
void note_loop_turn();

}  // namespace rankrun::sweep
