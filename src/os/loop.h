// The event loop: libuv behind three small classes.
//
// A program makes one Loop and runs it. A Watch calls back while its descriptor is ready, and a Timer when
// its time has come; destroying either cancels it. Everything runs on one thread, except Loop::post.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/text.h"
#include "os/clock.h"
#include "os/fd.h"

struct uv_loop_s;
struct uv_async_s;
struct uv_poll_s;
struct uv_timer_s;

namespace rankrun::os {

using Task = std::function<void()>;

// Lives until the process exits, since other threads may post to it until then.
class Loop {
 public:
  static Result<Loop*> create();

  void run();
  void stop();

  // Runs `task` as soon as the current callback returns. Use it for a call that could come back into the
  // caller.
  void defer(Task task) { deferred_.push_back(std::move(task)); }
  // Destroys an object whose own callback may be running.
  template <class T>
  void dispose(std::unique_ptr<T> object) {
    if (object) defer([held = std::shared_ptr<T>(std::move(object))] {});
  }

  // From any thread.
  void post(Task task);
  // Runs what has been posted so far, where it must come before the event in hand.
  void run_posted();

 private:
  friend class Watch;
  friend class Timer;

  Loop();
  void run_deferred();

  uv_loop_s* loop_;
  uv_async_s* wakeup_;
  std::deque<Task> deferred_;
  std::mutex posted_mutex_;
  std::vector<Task> posted_;
};

// Owns a descriptor, makes it non-blocking, and calls back while it is ready. An error counts as ready.
class Watch {
 public:
  Watch(Loop& loop, Fd fd, Task on_readable, Task on_writable = {});
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch() { close(); }

  int fd() const { return fd_.get(); }
  bool is_open() const { return static_cast<bool>(fd_); }
  // At first it reads if it has `on_readable`, and does not write.
  void want_read(bool wanted);
  void want_write(bool wanted);
  // These two are safe inside the callbacks; destruction is not.
  void close() { release(); }
  Fd release();

 private:
  void want(int events);
  void dispatch(int status, int events);

  Loop& loop_;
  Fd fd_;
  Task on_readable_;
  Task on_writable_;
  uv_poll_s* poll_ = nullptr;
  int events_ = 0;
};

class Timer {
 public:
  Timer(Loop& loop, Task on_time);
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer();

  void start(Duration delay);
  void start_at(std::optional<Instant> deadline);  // none stops it
  void stop();
  bool is_running() const;

 private:
  Loop& loop_;
  Task on_time_;
  uv_timer_s* timer_;
  Instant deadline_{};
};

}  // namespace rankrun::os
