// Reaches into the C library of another process, for a buffering mode that nothing else can set.
#pragma once

#include <sys/types.h>

#include <string_view>

namespace rankrun::os {

// Does to the process's stdout what setlinebuf() and fflush() would, if that has glibc's default buffer. It
// must be a descendant that is waiting for us. `maps` is the text of its /proc/PID/maps. Does nothing where
// the kernel forbids it, or anything looks other than expected.
void make_line_buffered(pid_t pid, std::string_view maps);

}  // namespace rankrun::os
