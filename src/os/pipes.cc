#include "os/pipes.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/format.h"
#include "os/files.h"

namespace rankrun::os {

std::optional<PipeEnd> pipe_end(pid_t pid, int fd) {
  const std::string path = format("/proc/{}/fd/{}", pid, fd);
  struct statx target{};
  struct stat link{};  // whose mode says how the descriptor was opened
  char first = 0;
  if (statx(AT_FDCWD, path.c_str(), AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &target) != 0 ||
      !S_ISFIFO(target.stx_mode) || lstat(path.c_str(), &link) != 0 || readlink(path.c_str(), &first, 1) != 1)
    return std::nullopt;
  return PipeEnd{fd,
                 {makedev(target.stx_dev_major, target.stx_dev_minor), target.stx_ino},
                 (link.st_mode & S_IWUSR) != 0,
                 first == '/'};
}

std::vector<PipeEnd> pipe_ends(pid_t pid) {
  std::vector<PipeEnd> ends;
  for (const std::string& name : list_directory(format("/proc/{}/fd", pid))) {
    if (const auto end = pipe_end(pid, parse_integer<int>(name).value_or(-1))) ends.push_back(*end);
  }
  return ends;
}

Result<Fd> reopen_pipe(pid_t pid, int fd) {
  return open_file(format("/proc/{}/fd/{}", pid, fd), O_RDONLY | O_NONBLOCK);
}

size_t unread_bytes(int fd) {
  int count = 0;
  return ioctl(fd, FIONREAD, &count) == 0 ? static_cast<size_t>(count) : 0;
}

bool shrink_pipe(int fd) { return fcntl(fd, F_SETPIPE_SZ, getpagesize()) > 0; }

Transfer peek_pipe(int fd, std::span<char> buffer) {
  const auto copy = make_pipe();
  const ssize_t size = copy ? tee(fd, copy->write.get(), buffer.size(), 0) : -1;
  if (size < 0) return transfer_of(size);
  return size == 0 ? Transfer{} : read_some(copy->read.get(), buffer);
}

}  // namespace rankrun::os
