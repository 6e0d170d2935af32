// Pipes, named or not: who holds their ends, and what is in them. An agent uses this to tell which of the
// processes that a rank leaves behind still read its output, and how much of its input a rank has really
// read.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "os/fd.h"

namespace rankrun::os {

using PipeId = std::pair<uint64_t, uint64_t>;  // device and inode

// One of a process's descriptors that is a pipe. Ends of the same pipe have the same `pipe`.
struct PipeEnd {
  int fd = 0;
  PipeId pipe;
  bool writes = false;  // otherwise it only reads
  bool is_named = false;
};

// Nothing if `fd` is not a pipe. No file server is asked, so a dead mount does not block these.
std::optional<PipeEnd> pipe_end(pid_t pid, int fd);
std::vector<PipeEnd> pipe_ends(pid_t pid);

// A reading end of the pipe that `pid` holds as `fd`.
Result<Fd> reopen_pipe(pid_t pid, int fd);
// How much has been written to the pipe and not yet read. Either end will do.
size_t unread_bytes(int fd);
// Cuts the pipe's capacity to one page, and says whether it could. It is then ready for writing only when it
// is empty.
bool shrink_pipe(int fd);
// Waits for bytes and copies them, leaving them in the pipe.
Transfer peek_pipe(int fd, std::span<char> buffer);

}  // namespace rankrun::os
