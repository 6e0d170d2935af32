// A socket or pipe that can always be written to: what the kernel does not take at once is kept, and sent
// from the loop as room appears.
//
// The owner reads for itself, in `on_readable`. To make a peer wait that sends without reading its answers,
// it turns reading off while has_unsent(), and on again in `on_sent`.
#pragma once

#include <string>

#include "os/loop.h"

namespace rankrun::os {

class Stream {
 public:
  // `on_sent` is called from the loop, never from write(), when the last of the kept bytes have gone. Either
  // callback may be empty.
  Stream(Loop& loop, Fd fd, Task on_readable, Task on_sent = {});

  // After a failure it drops what it is given. What the peer wrote before it left can still be read, so the
  // owner should act on write_error() only when reading has come to its end.
  void write(std::string_view bytes);
  bool has_unsent() const { return !unsent_.empty(); }
  int write_error() const { return write_error_; }

  Transfer read(std::span<char> buffer) const { return read_some(watch_.fd(), buffer); }
  void want_read(bool wanted) { watch_.want_read(wanted); }

  int fd() const { return watch_.fd(); }
  bool is_open() const { return watch_.is_open(); }
  // Both drop the unsent bytes. They are safe inside the callbacks; destruction is not.
  void close() { release(); }
  Fd release();

 private:
  void flush();

  Task on_sent_;
  Watch watch_;
  std::string unsent_;
  size_t sent_ = 0;  // from the start of `unsent_`, which is cut only now and then
  int write_error_ = 0;
};

}  // namespace rankrun::os
