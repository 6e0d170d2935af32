// Stops code that computes for too long. Lua's own hooks cannot: they do not run inside a pattern match or
// an error handler.
#pragma once

#include <csetjmp>
#include <csignal>
#include <ctime>
#include <memory>

#include "base/text.h"

namespace rankrun::policy {

// One at a time, in one thread. It has SIGVTALRM while it lives.
class Watchdog {
 public:
  static Result<std::unique_ptr<Watchdog>> create();
  Watchdog() = default;
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

  // Returns false if `work` took more CPU time than `budget`. It was then left by a jump, so it must own
  // nothing and hold no lock, except inside a Pause.
  bool run(Duration budget, void (*work)(void*), void* argument);

  class Pause {
   public:
    explicit Pause(Watchdog& watchdog) : watchdog_(watchdog) { watchdog_.pauses_ = watchdog_.pauses_ + 1; }
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause() { watchdog_.pauses_ = watchdog_.pauses_ - 1; }

   private:
    Watchdog& watchdog_;
  };

  // Jumps out of `work` if its time is up. For work that is paused most of the time.
  void leave_if_overdue();

 private:
  static void on_tick(int number, siginfo_t* info, void* context);

  std::optional<timer_t> timer_;
  struct sigaction earlier_action_{};
  sigset_t earlier_mask_{};
  sigjmp_buf way_out_{};
  volatile sig_atomic_t running_ = 0;
  volatile sig_atomic_t pauses_ = 0;
  volatile sig_atomic_t ticks_left_ = 0;
};

}  // namespace rankrun::policy
