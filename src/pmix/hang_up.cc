#include "pmix/hang_up.h"

#include <sys/socket.h>

#include <deque>
#include <memory>

namespace rankrun::pmix {
namespace {

constexpr Duration kTimeToHangUp = std::chrono::seconds(5);

class HangUpQueue {
 public:
  explicit HangUpQueue(os::Loop& loop) : loop_(loop), timer_(loop, [this] { next(); }) {}

  struct Step {
    os::Fd connection;
    Instant not_before{};
    os::Task task;  // in place of a connection
  };

  void add(Step step) {
    waiting_.push_back(std::move(step));
    if (!current_) next();
  }

 private:
  // libpmix answers the end of a connection's data by closing it.
  void next() {
    if (current_) current_->close();
    loop_.dispose(std::move(current_));
    timer_.stop();
    while (!waiting_.empty() && waiting_.front().task) {
      waiting_.front().task();
      waiting_.pop_front();
    }
    if (waiting_.empty()) return;
    if (waiting_.front().not_before > os::now()) return timer_.start_at(waiting_.front().not_before);
    auto& connection = waiting_.front().connection;
    shutdown(connection.get(), SHUT_WR);
    current_ = std::make_unique<os::Watch>(loop_, std::move(connection), [this] {
      if (os::read_some(current_->fd(), os::scratch_buffer()).is_closed()) next();
    });
    waiting_.pop_front();
    timer_.start(kTimeToHangUp);
  }

  os::Loop& loop_;
  std::deque<Step> waiting_;
  std::unique_ptr<os::Watch> current_;
  os::Timer timer_;
};

HangUpQueue& hang_up_queue(os::Loop& loop) {
  static auto* const queue = new HangUpQueue(loop);  // one for all jobs, as libpmix is
  return *queue;
}

}  // namespace

void hang_up_in_turn(os::Loop& loop, os::Fd connection, Duration delay) {
  if (connection) hang_up_queue(loop).add({std::move(connection), os::now() + delay});
}

void after_hang_ups(os::Loop& loop, os::Task task) { hang_up_queue(loop).add({.task = std::move(task)}); }

}  // namespace rankrun::pmix
