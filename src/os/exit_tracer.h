// Traces a process and all that it starts, to look at each as it dies. Only then is its stack still there.
//
// The work is done by a thread. Every signal is passed on as it came, so a program that handles its own
// faults notices nothing. The processes are let go when that thread ends, as they are if this process is
// killed.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <functional>
#include <memory>

#include "base/error.h"

namespace rankrun::os {

class ExitTracer {
 public:
  // Called on the thread, while `thread` of `pid` is stopped in its exit: the one that got the fatal signal,
  // or that called exit() with a status other than 0.
  using OnDeath = std::function<void(pid_t pid, pid_t thread, int wait_status)>;

  // With `continues`, the process is stopped, and is sent SIGCONT once it is traced, or cannot be.
  ExitTracer(pid_t pid, bool continues, OnDeath on_death);

  // Call it again after a moment, until it gives true. Others may then trace the processes.
  bool try_to_let_go();

 private:
  struct Shared {
    std::atomic<pid_t> tracer = 0;  // the thread's id; -1 if there is none
    std::atomic<bool> must_end = false;
  };

  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

}  // namespace rankrun::os
