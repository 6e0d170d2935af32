#pragma once

#include <ctime>

namespace rankrun::agent {

// MPI libraries that are killed leave their segments in /dev/shm. Removes each file there that has such a
// name, is this user's, dates from `since` or later, and is open or mapped in no process.
// The caller must have SIGIO blocked.
void remove_abandoned_segments(time_t since);

}  // namespace rankrun::agent
