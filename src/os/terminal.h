// Terminals, and pseudo-terminals for ranks that should buffer their output by lines.
#pragma once

#include <sys/types.h>

#include <cstdint>

#include "os/fd.h"

namespace rankrun::os {

struct TerminalSize {
  uint16_t rows = 0;
  uint16_t columns = 0;
};

bool is_terminal(int fd);
// Whether another process holds a pseudo-terminal as `fd`.
bool is_terminal_of(pid_t pid, int fd);
// Zeros if `fd` is not a terminal.
TerminalSize terminal_size(int fd);
// A pseudo-terminal to use as a pipe: it passes bytes unchanged, and its writer sees a terminal.
Result<Pipe> make_terminal_pipe(TerminalSize size);

}  // namespace rankrun::os
