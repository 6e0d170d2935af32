// File descriptors: an owner that closes them, ways to make them, and single reads and writes. Every
// descriptor that is made here is close-on-exec, so a child gets only those that it is given. A function that
// takes a plain int only borrows it.
#pragma once

#include <sys/types.h>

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

// Owns one descriptor, or none, and closes it when destroyed. It can be moved but not copied.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int number);
  Fd(Fd&& other) noexcept : number_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept;
  ~Fd() { close(); }

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }
  // Gives the descriptor up without closing it.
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
// The copy gets the first free number from `lowest` on.
Result<Fd> duplicate(int fd, int lowest = 3);

// The outcome of one read or write: `size` bytes were moved, or it should be tried again, or it is_closed().
struct Transfer {
  size_t size = 0;
  bool would_block = false;  // also after EINTR
  int error = 0;             // an errno

  // The end of the data, or an error, which for a terminal or a socket is the same thing.
  bool is_closed() const { return size == 0 && !would_block; }
};

// The Transfer of a system call that has just returned `result`, and may have set errno.
Transfer transfer_of(ssize_t result);
// One system call each, so they may move fewer bytes than there are.
Transfer read_some(int fd, std::span<char> buffer);
Transfer write_some(int fd, std::string_view bytes);
// Blocks, even if the descriptor does not. Gives 0 or an errno.
int write_all(int fd, std::string_view bytes);
// Blocks without a time limit. A signal may end the wait early.
void wait_until_ready(int fd, short poll_events);
void set_nonblocking(int fd);
void set_blocking(int fd);
// Points a standard descriptor at /dev/null, and so lets go of what it was.
void replace_with_null(int fd);
// Lets a busy writer run longer between wake-ups. The kernel may refuse, which does no harm.
void enlarge_pipe(int fd, size_t size);

// One buffer that all reads on the event loop's thread share, so that none pays for filling its own with
// zeros. Its contents last until the next such read.
std::span<char> scratch_buffer();

// Opens /dev/null on any of 0, 1 and 2 that is closed, so that nothing else is opened there.
void fill_standard_descriptors();
// After a fork without exec: closes what an exec would have closed, of all that an Fd may hold.
void close_private_descriptors(int except);

// Whether `fd` is open, and is handed on to every program that this process starts.
bool is_inherited(int fd);
// All that are, above stderr.
std::vector<int> inherited_descriptors();
// Makes those close-on-exec, so that they are handed on no longer.
void keep_inherited_descriptors_private();
// How many more can be opened, or at least `enough`.
uint64_t spare_descriptors(uint64_t enough);

}  // namespace rankrun::os
