#include "os/terminal.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "base/format.h"

namespace rankrun::os {

bool is_terminal(int fd) { return isatty(fd) == 1; }

bool is_terminal_of(pid_t pid, int fd) {
  constexpr std::string_view kTerminals = "/dev/pts/";
  std::array<char, kTerminals.size()> target{};
  const ssize_t size = readlink(format("/proc/{}/fd/{}", pid, fd).c_str(), target.data(), target.size());
  return size > 0 && std::string_view(target.data(), target.size()) == kTerminals;
}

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
  // Nothing is ever typed there, so a pager that tries to read it should fail rather than wait.
  RANKRUN_ASSIGN(Fd slave, open_file(name.data(), O_WRONLY));
  termios settings{};
  tcgetattr(slave.get(), &settings);
  cfmakeraw(&settings);
  tcsetattr(slave.get(), TCSANOW, &settings);
  const winsize window{size.rows, size.columns, 0, 0};
  ioctl(slave.get(), TIOCSWINSZ, &window);
  return Pipe{std::move(master), std::move(slave)};
}

}  // namespace rankrun::os
