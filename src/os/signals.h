// Signals and the ends of child processes, as events of the loop. No signal handler is ever installed.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <memory>

#include "os/loop.h"

namespace rankrun::os {

struct CaughtSignal {
  int number = 0;
  bool from_terminal = false;
};

class Signals {
 public:
  // Call it before any thread starts, so that all inherit the mask.
  static Result<std::unique_ptr<Signals>> claim(Loop& loop);
  Signals(Loop& loop, Fd signal_fd);

  void on_signal(std::function<void(CaughtSignal)> handler) { handler_ = std::move(handler); }
  // `on_exit` gets the wait status. Children that nobody watches are reaped silently.
  void watch_child(pid_t pid, std::function<void(int)> on_exit) { children_[pid] = std::move(on_exit); }
  void forget_child(pid_t pid) { children_.erase(pid); }
  bool is_watched(pid_t pid) const { return children_.contains(pid); }

 private:
  void read_signals();
  void reap_children();

  Watch watch_;
  std::function<void(CaughtSignal)> handler_;
  std::map<pid_t, std::function<void(int)>> children_;
};

// "USR1", "sigusr1" or "10".
std::optional<int> parse_signal(std::string_view text);
// INT, TERM, HUP and QUIT.
bool is_ending_signal(int number);
// Returns when the process is continued.
void stop_self();
// Ends the process without running destructors: threads may still be blocked in reads, writes or libpmix.
[[noreturn]] void exit_now(int status);
[[noreturn]] void die_of(int signal_number);

}  // namespace rankrun::os
