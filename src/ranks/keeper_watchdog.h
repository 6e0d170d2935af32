// Bounds the agent's wait for a keeper that ought to be finishing.
//
// The agent calls expect_end() when the ranks have gone or have been ordered killed, and note_sign_of_life()
// whenever the keeper says that it has reason to wait. If neither the keeper nor its processes then get any
// further for some seconds, `on_stuck` is called, once.
#pragma once

#include "os/loop.h"

namespace rankrun::ranks {

class KeeperWatchdog {
 public:
  KeeperWatchdog(os::Loop& loop, os::Task on_stuck)
      : on_stuck_(std::move(on_stuck)), timer_(loop, [this] { check(); }) {}

  // `is_requested`: someone has asked for the end, by a signal or a time limit, and is given a shorter wait.
  void expect_end(pid_t keeper, bool is_requested);
  void note_sign_of_life() { stuck_for_ = {}; }
  void stop() { timer_.stop(); }

 private:
  void check();

  os::Task on_stuck_;
  os::Timer timer_;
  pid_t keeper_ = 0;
  bool is_requested_ = false;
  Duration stuck_for_{};
  Duration dying_cpu_time_{};  // of the processes that were exiting at the last check
};

}  // namespace rankrun::ranks
