// Reads the caller's stdin for ranks that cannot have the descriptor itself, no faster than they take it, and
// leaves for the next command what they have not read.
//
// serve() names the hosts that have such ranks. Each reports with InputTaken when it has room. Once all have,
// and one has a rank that wants more, a thread reads the next piece, which goes out through `send`. The
// Launch calls note_used() as each host ends, and finish() when all have.
#pragma once

#include <unistd.h>

#include <functional>
#include <optional>
#include <semaphore>

#include "os/loop.h"
#include "wire/messages.h"

namespace rankrun::frontend {

// Never destroyed once it has read: its thread may be blocked until the process ends.
class InputForwarder {
 public:
  using Send = std::function<void(wire::Input)>;
  using Failure = std::function<void(const Error&)>;

  InputForwarder(os::Loop& loop, Send send, Failure on_failure)
      : loop_(loop), send_(std::move(send)), on_failure_(std::move(on_failure)) {}

  // Nothing is read until one of them asks.
  void serve(const IdSet& hosts) { awaited_ = hosts_ = hosts; }
  void forget(const IdSet& lost_hosts);
  void receive(const wire::InputTaken& taken);
  void note_used(uint64_t size) { used_ = std::max(used_, size); }
  // Takes from stdin what the ranks have used, and no more.
  void finish();

  // For a launch that may restart, before any rank runs.
  void note_start() { start_ = lseek(STDIN_FILENO, 0, SEEK_CUR); }
  // In place of finish(), between attempts. Returns whether the input is back at its start, as only a file
  // can be.
  bool rewind();

 private:
  void start();
  void read_pieces();
  void take_piece(wire::Input piece, int error);
  void pass_on(const wire::Input& piece);
  void read_if_wanted();

  os::Loop& loop_;
  Send send_;
  Failure on_failure_;
  IdSet hosts_;
  IdSet awaited_;           // to have room for the next piece
  bool is_wanted_ = false;  // by some rank
  bool has_started_ = false;
  bool has_sent_end_ = false;
  bool has_finished_ = false;
  uint64_t sent_ = 0;
  uint64_t used_ = 0;
  size_t on_trial_ = 0;  // bytes that have been sent, and are still in the pipe
  off_t start_ = -1;     // the offset at which a file was found
  bool is_read_under_way_ = false;
  bool is_read_stale_ = false;        // it was begun for an earlier attempt
  std::optional<wire::Input> early_;  // what such a read has brought from a pipe

  // The thread reads after `wanted_from_` bytes of the input.
  std::binary_semaphore may_read_{0};
  uint64_t wanted_from_ = 0;
};

}  // namespace rankrun::frontend
