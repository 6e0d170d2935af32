// Descriptors, each with one owner. All are made close-on-exec.
#pragma once

#include <cerrno>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"

namespace rankrun::os {

std::string error_text(int error_number);
// "cannot open x: No such file or directory", from errno.
tl::unexpected<Error> system_failure(std::string_view attempt, int error_number = errno);

class Fd {
 public:
  Fd() = default;
  explicit Fd(int number);
  Fd(Fd&& other) noexcept : number_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept;
  ~Fd() { close(); }

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }
  int release() { return std::exchange(number_, -1); }
  void close();

 private:
  int number_ = -1;
};

struct Pipe {
  Fd read;
  Fd write;
};

Result<Pipe> make_pipe();
// Both ends read and write. `type` is SOCK_STREAM or SOCK_SEQPACKET.
Result<std::pair<Fd, Fd>> make_socket_pair(int type);
Result<Fd> open_file(const std::string& path, int flags);
Result<Fd> duplicate(int fd, int lowest = 3);

struct Transfer {
  size_t size = 0;
  bool would_block = false;
  int error = 0;

  // The end of the data, or an error, which for a terminal or a socket is the same thing.
  bool is_closed() const { return size == 0 && !would_block; }
};

Transfer read_some(int fd, std::span<char> buffer);
Transfer write_some(int fd, std::string_view bytes);
// Blocks, even if the descriptor does not. Gives 0 or an errno.
int write_all(int fd, std::string_view bytes);
void wait_until_ready(int fd, short poll_events);
void set_nonblocking(int fd);
// Lets a busy writer run longer between wake-ups. The kernel may refuse, which does no harm.
void enlarge_pipe(int fd, size_t size);

// For the event loop's thread: somewhere to read into that is not filled with zeros first.
std::span<char> scratch_buffer();

// Opens /dev/null on any of 0, 1 and 2 that is closed, so that nothing else is opened there.
void fill_standard_descriptors();
// After a fork without exec: closes what an exec would have closed, of all that an Fd may hold.
void close_private_descriptors(int except);

// Open, and handed on to every program that this process starts.
bool is_inherited(int fd);
// Those above stderr.
std::vector<int> inherited_descriptors();
// Hands them on no longer.
void keep_inherited_descriptors_private();
// How many more can be opened, or at least `enough`.
uint64_t spare_descriptors(uint64_t enough);

}  // namespace rankrun::os
