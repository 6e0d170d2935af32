// Writes on a thread of its own, so that a reader who stops, or a disk that stalls, never stops the event
// loop. The descriptors stay blocking, since other programs share them.
//
// write() takes any amount and returns at once: what a pipe can take without waiting is written there and
// then, and the rest is queued, in order. The thread starts with the first piece that is queued. The caller
// keeps the queue short by watching backlog(), and is_down_to() tells it when to go on.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "os/loop.h"

namespace rankrun::frontend {

struct Destination {
  std::string name;  // for messages; and the path to append to, if there is no descriptor
  int fd = -1;
  mode_t mode = 0;  // as stat gave it
};

// Never destroyed once it has a thread, which may be blocked until the process ends.
class BackgroundWriter {
 public:
  // Both are called on the loop. After an error, all that goes to that destination is dropped.
  using Failure = std::function<void(const Destination&, int error_number)>;
  // One that `may_block` writes at once, and never has a thread.
  BackgroundWriter(os::Loop& loop, os::Task on_progress, Failure on_failure, bool may_block = false)
      : loop_(loop),
        on_progress_(std::move(on_progress)),
        on_failure_(std::move(on_failure)),
        may_block_(may_block) {}

  void write(const Destination& destination, std::string bytes);
  // Once all that was given for the file so far has been written, sends it on to the file's server, where
  // other hosts can see it. `then` is called on the writing thread, and may block.
  void flush(const Destination& destination, std::function<void(bool is_written)> then);
  // The memory that is waiting to be written.
  size_t backlog() const { return backlog_; }
  // Asks for on_progress once the backlog is at most `level`. Returns true, and asks nothing, if it is
  // already.
  bool is_down_to(size_t level);
  // Grows whenever something has been written.
  uint64_t progress() const { return progress_; }
  // Where the thread is writing now, if anywhere.
  const Destination* current_destination() const { return current_destination_; }

 private:
  struct Piece {
    const Destination* destination;
    std::string bytes;
    std::function<void(bool)> after_flush;  // if it is set, the piece has no bytes and ends its batch
  };

  struct DestinationState {
    bool has_refused_write_at_once = false;
    bool is_enlarged = false;
  };

  size_t write_at_once(const Destination& destination, std::string_view bytes);
  void enqueue(Piece piece);
  void run();
  void write_and_report(const std::vector<Piece>& batch);
  std::vector<Piece> take_batch();
  static int write_batch(const std::vector<Piece>& batch);

  os::Loop& loop_;
  os::Task on_progress_;
  Failure on_failure_;
  bool may_block_;
  bool has_thread_ = false;
  std::map<const Destination*, DestinationState> states_;
  std::set<const Destination*> failed_;  // the thread's, once there is one

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::deque<Piece> queue_;
  std::optional<size_t> awaited_level_;
  std::atomic<size_t> backlog_ = 0;
  std::atomic<uint64_t> progress_ = 0;
  std::atomic<const Destination*> current_destination_ = nullptr;
};

}  // namespace rankrun::frontend
