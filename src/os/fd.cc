#include "os/fd.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <system_error>

#include "base/text.h"
#include "os/files.h"
#include "os/limits.h"

namespace rankrun::os {
namespace {

// The highest descriptor that any Fd has held, and so how far close_private_descriptors() must look. Listing
// /proc/self/fd instead would add a tenth of a millisecond to every launch.
std::atomic<int> highest_number = 0;

}  // namespace

std::string error_text(int error_number) { return std::generic_category().message(error_number); }

tl::unexpected<Error> system_failure(std::string_view attempt, int error_number) {
  return fail(format("cannot {}: {}", attempt, error_text(error_number)),
              error_number == EMFILE ? "Raise the limit on open files (ulimit -n)." : "");
}

Fd::Fd(int number) : number_(number) {
  int highest = highest_number;
  while (number > highest) {
    const bool stored = highest_number.compare_exchange_weak(highest, number);  // or else reloads `highest`
    if (stored) break;
  }
}

Fd& Fd::operator=(Fd&& other) noexcept {
  if (this != &other) {
    close();
    number_ = other.release();
  }
  return *this;
}

void Fd::close() {
  if (number_ >= 0) ::close(release());
}

Result<Pipe> make_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return system_failure("make a pipe");
  return Pipe{Fd(ends[0]), Fd(ends[1])};
}

Result<std::pair<Fd, Fd>> make_socket_pair(int type) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return system_failure("make a socket pair");
  return std::pair(Fd(ends[0]), Fd(ends[1]));
}

Result<Fd> open_file(const std::string& path, int flags) {
  Fd file(open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY, 0666));
  if (const int error = errno; !file) return system_failure("open " + in_quotes(path), error);
  return file;
}

Result<Fd> duplicate(int fd, int lowest) {
  Fd copy(fcntl(fd, F_DUPFD_CLOEXEC, lowest));
  if (!copy) return system_failure("copy a descriptor");
  return copy;
}

Transfer transfer_of(ssize_t result) {
  if (result >= 0) return {.size = static_cast<size_t>(result)};
  if (errno == EAGAIN || errno == EINTR) return {.would_block = true};
  return {.error = errno};
}

Transfer read_some(int fd, std::span<char> buffer) {
  return transfer_of(read(fd, buffer.data(), buffer.size()));
}

Transfer write_some(int fd, std::string_view bytes) {
  return transfer_of(write(fd, bytes.data(), bytes.size()));
}

void wait_until_ready(int fd, short poll_events) {
  pollfd watched{fd, poll_events, 0};
  poll(&watched, 1, -1);
}

int write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const Transfer written = write_some(fd, bytes);
    if (written.error != 0) return written.error;
    if (written.would_block) wait_until_ready(fd, POLLOUT);
    bytes.remove_prefix(written.size);
  }
  return 0;
}

void set_nonblocking(int fd) { fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK); }

void set_blocking(int fd) { fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) & ~O_NONBLOCK); }

void replace_with_null(int fd) {
  if (const auto nothing = open_file("/dev/null", O_RDWR)) dup2(nothing->get(), fd);
}

void enlarge_pipe(int fd, size_t size) {
  const int wanted = static_cast<int>(size);
  if (const int present = fcntl(fd, F_GETPIPE_SZ); present > 0 && present < wanted)
    fcntl(fd, F_SETPIPE_SZ, wanted);
}

std::span<char> scratch_buffer() {
  static std::array<char, size_t{120} << 10> buffer;  // copies of it stay below malloc's mmap threshold
  return buffer;
}

void fill_standard_descriptors() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    // Read-only even for 1 and 2, so that output which goes nowhere is still reported as lost.
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

void close_private_descriptors(int except) {
  for (int fd = 0; fd <= highest_number; ++fd) {
    if (fd != except && fcntl(fd, F_GETFD) == FD_CLOEXEC) close(fd);
  }
}

bool is_inherited(int fd) { return fcntl(fd, F_GETFD) == 0; }

std::vector<int> inherited_descriptors() {
  std::vector<int> found;
  for (const std::string& name : list_directory("/proc/self/fd")) {
    const int fd = parse_integer<int>(name).value_or(-1);
    if (fd > STDERR_FILENO && is_inherited(fd)) found.push_back(fd);
  }
  return found;
}

void keep_inherited_descriptors_private() {
  for (const int fd : inherited_descriptors())
    fcntl(Fd(fd).release(), F_SETFD, FD_CLOEXEC);  // Fd notes the number
}

uint64_t spare_descriptors(uint64_t enough) {
  constexpr uint64_t kPlenty = 512;  // more than a caller hands down
  const uint64_t limit = current_limit(RLIMIT_NOFILE).soft;
  if (limit >= enough + static_cast<uint64_t>(highest_number) + kPlenty) return enough;
  return limit - std::min<uint64_t>(limit, list_directory("/proc/self/fd").size());
}

}  // namespace rankrun::os
