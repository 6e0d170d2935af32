// Signals, and the ends of child processes, as events of the loop.
//
// claim() blocks the signals that rankrun acts on, and reads them from a signalfd. So no handler is ever
// installed, and callbacks may do anything.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "os/loop.h"

namespace rankrun::os {

struct CaughtSignal {
  int number = 0;
  bool from_terminal = false;
  pid_t sender = 0;
  bool from_root = false;
};

class Signals {
 public:
  // Call it before any thread starts, so that all inherit the mask. `more` are caught besides the usual ones.
  static Result<std::unique_ptr<Signals>> claim(Loop& loop, const std::vector<int>& more = {});
  Signals(Loop& loop, Fd signal_fd);

  void on_signal(std::function<void(CaughtSignal)> handler) { handler_ = std::move(handler); }
  // `on_exit` gets the wait status. Children that nobody watches are reaped silently.
  void watch_child(pid_t pid, std::function<void(int)> on_exit) { children_[pid] = std::move(on_exit); }
  void watch_for_stop(pid_t pid, Task on_stop) { stop_watchers_[pid] = std::move(on_stop); }
  void forget_child(pid_t pid) {
    children_.erase(pid);
    stop_watchers_.erase(pid);
  }
  bool is_watched(pid_t pid) const { return children_.contains(pid); }

 private:
  void read_signals();
  void reap_children();

  Watch watch_;
  std::function<void(CaughtSignal)> handler_;
  std::map<pid_t, std::function<void(int)>> children_;
  std::map<pid_t, Task> stop_watchers_;
};

// INT, TERM, HUP and QUIT.
bool is_ending_signal(int number);
// The kernel drops a signal to the first process of a container unless that has a handler, or has it blocked.
// This makes such a process obey until claim().
void obey_signals_as_init();

// Where SIGCHLD is inherited as ignored, no child's status can be had.
void keep_child_statuses();
// In a child that is about to exec: ignores again what this process was started ignoring.
void restore_ignored_signals();

// Answers SIGTSTP, and returns when the process is continued. Ctrl-Z stops nothing where no shell could
// continue it, as under "ssh -t". This then returns false at once.
bool stop_self(bool for_terminal);
// Ends the process without running destructors: threads may still be blocked in reads, writes or libpmix.
[[noreturn]] void exit_now(int status);
[[noreturn]] void die_of(int signal_number);

}  // namespace rankrun::os
