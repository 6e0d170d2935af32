// Closes the connections to libpmix one at a time, from a queue that runs by itself on the loop.
#pragma once

#include "os/loop.h"

namespace rankrun::pmix {

// Closes a connection to libpmix, after `delay` and once libpmix has dealt with each earlier one's end. If it
// finds two ranks of one fence gone at the same moment, it frees the fence twice, and then serves no job
// again.
void hang_up_in_turn(os::Loop& loop, os::Fd connection, Duration delay);
// Runs `task` once every connection given so far is closed.
void after_hang_ups(os::Loop& loop, os::Task task);

}  // namespace rankrun::pmix
