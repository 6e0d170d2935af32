#include "pmix/hang_up.h"

#include <sys/socket.h>

#include <deque>
#include <memory>

namespace rankrun::pmix {
namespace {

constexpr Duration kTimeToHangUp = std::chrono::seconds(5);

class HangUpQueue {
 public:
  explicit HangUpQueue(os::Loop& loop) : loop_(loop), deadline_(loop, [this] { next(); }) {}

  void add(os::Fd connection) {
    waiting_.push_back(std::move(connection));
    if (!current_) next();
  }

 private:
  // libpmix answers the end of a connection's data by closing it.
  void next() {
    if (current_) current_->close();
    loop_.dispose(std::move(current_));
    deadline_.stop();
    if (waiting_.empty()) return;
    shutdown(waiting_.front().get(), SHUT_WR);
    current_ = std::make_unique<os::Watch>(loop_, std::move(waiting_.front()), [this] {
      if (os::read_some(current_->fd(), os::scratch_buffer()).is_closed()) next();
    });
    waiting_.pop_front();
    deadline_.start(kTimeToHangUp);
  }

  os::Loop& loop_;
  std::deque<os::Fd> waiting_;
  std::unique_ptr<os::Watch> current_;
  os::Timer deadline_;
};

}  // namespace

void hang_up_in_turn(os::Loop& loop, os::Fd connection) {
  static auto* const queue = new HangUpQueue(loop);  // one for all jobs, as libpmix is
  if (connection) queue->add(std::move(connection));
}

}  // namespace rankrun::pmix
