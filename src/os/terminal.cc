#include "os/terminal.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

namespace rankrun::os {

bool is_terminal(int fd) { return isatty(fd) == 1; }

TerminalSize terminal_size(int fd) {
  winsize size{};
  ioctl(fd, TIOCGWINSZ, &size);
  return {size.ws_row, size.ws_col};
}

Result<Pipe> make_terminal_pipe(TerminalSize size) {
  RANKRUN_ASSIGN(Fd master, open_file("/dev/ptmx", O_RDWR));
  std::array<char, 64> name{};
  if (unlockpt(master.get()) != 0 || ptsname_r(master.get(), name.data(), name.size()) != 0) {
    return system_failure("make a terminal");
  }
  RANKRUN_ASSIGN(Fd slave, open_file(name.data(), O_RDWR));
  termios settings{};
  tcgetattr(slave.get(), &settings);
  cfmakeraw(&settings);
  tcsetattr(slave.get(), TCSANOW, &settings);
  const winsize window{size.rows, size.columns, 0, 0};
  ioctl(slave.get(), TIOCSWINSZ, &window);
  return Pipe{std::move(master), std::move(slave)};
}

}  // namespace rankrun::os
