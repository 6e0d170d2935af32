#include "os/loop.h"

#include <uv.h>

#include <algorithm>

namespace rankrun::os {
namespace {

// libuv uses a handle until some time after it is closed, so handles outlive their owners.
template <class Handle>
void close_and_free(Handle* handle) {
  uv_close(reinterpret_cast<uv_handle_t*>(handle),
           [](uv_handle_t* closed) { delete reinterpret_cast<Handle*>(closed); });
}

}  // namespace

Loop::Loop() : loop_(new uv_loop_t), wakeup_(new uv_async_t) {}

Result<Loop*> Loop::create() {
  static Loop* const loop = new Loop;
  int status = uv_loop_init(loop->loop_);
  if (status == 0) {
    status = uv_async_init(loop->loop_, loop->wakeup_, [](uv_async_t*) {
      loop->run_posted();
      loop->run_deferred();
    });
  }
  if (status != 0) return system_failure("start the event loop", -status);
  return loop;
}

void Loop::run() {
  run_deferred();
  uv_run(loop_, UV_RUN_DEFAULT);
}

void Loop::stop() { uv_stop(loop_); }

void Loop::run_deferred() {
  while (!deferred_.empty()) {
    const Task task = std::move(deferred_.front());
    deferred_.pop_front();
    task();
  }
}

void Loop::post(Task task) {
  {
    const std::lock_guard lock(posted_mutex_);
    posted_.push_back(std::move(task));
  }
  uv_async_send(wakeup_);
}

void Loop::run_posted() {
  std::vector<Task> tasks;
  {
    const std::lock_guard lock(posted_mutex_);
    tasks.swap(posted_);
  }
  for (const Task& task : tasks) task();
}

Watch::Watch(Loop& loop, Fd fd, Task on_readable, Task on_writable)
    : loop_(loop),
      fd_(std::move(fd)),
      on_readable_(std::move(on_readable)),
      on_writable_(std::move(on_writable)) {
  auto poll = std::make_unique<uv_poll_t>();
  if (uv_poll_init(loop.loop_, poll.get(), fd_.get()) != 0) {
    fd_.close();  // a plain file, which cannot be waited for: it looks closed
    return;
  }
  poll_ = poll.release();
  poll_->data = this;
  want_read(static_cast<bool>(on_readable_));
}

void Watch::want_read(bool wanted) { want(wanted ? events_ | UV_READABLE : events_ & ~UV_READABLE); }

void Watch::want_write(bool wanted) { want(wanted ? events_ | UV_WRITABLE : events_ & ~UV_WRITABLE); }

void Watch::want(int events) {
  if (poll_ == nullptr || events_ == events) return;
  events_ = events;
  uv_poll_start(poll_, events, [](uv_poll_t* poll, int status, int ready) {
    auto* watch = static_cast<Watch*>(poll->data);
    Loop& loop = watch->loop_;
    watch->dispatch(status, ready);
    loop.run_deferred();
  });
}

void Watch::dispatch(int status, int events) {
  if (status < 0) {
    // libuv has stopped watching. The owner's next read or write finds the error, after any data before it.
    events = std::exchange(events_, 0);
    want(events);
  }
  if ((events & events_ & UV_READABLE) != 0) on_readable_();
  if ((events & events_ & UV_WRITABLE) != 0) on_writable_();
}

Fd Watch::release() {
  if (poll_ != nullptr) close_and_free(std::exchange(poll_, nullptr));
  events_ = 0;
  return std::move(fd_);
}

Timer::Timer(Loop& loop, Task on_time) : loop_(loop), on_time_(std::move(on_time)), timer_(new uv_timer_t) {
  uv_timer_init(loop.loop_, timer_);
  timer_->data = this;
}

Timer::~Timer() { close_and_free(timer_); }

void Timer::start(Duration delay) {
  deadline_ = now() + delay;
  uv_update_time(loop_.loop_);
  const auto fire = [](uv_timer_t* handle) {
    auto* timer = static_cast<Timer*>(handle->data);
    // libuv's clock has gone on while the process was stopped.
    if (const Duration left = timer->deadline_ - now(); left > Duration(0)) {
      timer->start(left);
      return;
    }
    Loop& loop = timer->loop_;
    timer->on_time_();
    loop.run_deferred();
  };
  // Never 0, which would let a timer that restarts itself starve everything else.
  uv_timer_start(timer_, fire, static_cast<uint64_t>(std::max<int64_t>(delay.count(), 1)), 0);
}

void Timer::start_at(std::optional<Instant> deadline) {
  if (deadline) {
    start(*deadline - now());
  } else {
    stop();
  }
}

void Timer::stop() { uv_timer_stop(timer_); }

bool Timer::is_running() const { return uv_is_active(reinterpret_cast<const uv_handle_t*>(timer_)) != 0; }

}  // namespace rankrun::os
