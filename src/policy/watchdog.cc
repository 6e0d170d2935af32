#include "policy/watchdog.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "os/fd.h"

namespace rankrun::policy {
namespace {

constexpr Duration kWatchdogTick{50};

}  // namespace

Result<std::unique_ptr<Watchdog>> Watchdog::create() {
  auto watchdog = std::make_unique<Watchdog>();
  sigevent event{};
  event.sigev_value.sival_ptr = watchdog.get();
  event.sigev_signo = SIGVTALRM;
  event.sigev_notify = SIGEV_THREAD_ID;
  event._sigev_un._tid = static_cast<pid_t>(syscall(SYS_gettid));
  timer_t timer{};
  // CPU time, so that a busy host does not fail a good policy.
  if (timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer) != 0)
    return os::system_failure("make a timer for Lua");
  watchdog->timer_ = timer;

  struct sigaction action{};
  action.sa_sigaction = on_tick;
  action.sa_flags = SA_SIGINFO | SA_RESTART | SA_NODEFER;
  sigaction(SIGVTALRM, &action, &watchdog->earlier_action_);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, SIGVTALRM);
  pthread_sigmask(SIG_UNBLOCK, &only, &watchdog->earlier_mask_);
  const timespec tick{0, std::chrono::nanoseconds(kWatchdogTick).count()};
  const itimerspec every_tick{tick, tick};
  timer_settime(timer, 0, &every_tick, nullptr);
  return watchdog;
}

Watchdog::~Watchdog() {
  if (!timer_) return;
  timer_delete(*timer_);
  pthread_sigmask(SIG_SETMASK, &earlier_mask_, nullptr);
  sigaction(SIGVTALRM, &earlier_action_, nullptr);
}

void Watchdog::on_tick(int /*number*/, siginfo_t* info, void* /*context*/) {
  if (info->si_code != SI_TIMER) return;
  auto* const watchdog = static_cast<Watchdog*>(info->si_value.sival_ptr);
  if (watchdog->ticks_left_ > 0) watchdog->ticks_left_ = watchdog->ticks_left_ - 1;
  watchdog->leave_if_overdue();
}

void Watchdog::leave_if_overdue() {
  if (running_ != 0 && pauses_ == 0 && ticks_left_ == 0) siglongjmp(way_out_, 1);
}

bool Watchdog::run(Duration budget, void (*work)(void*), void* argument) {
  ticks_left_ = static_cast<int>(budget / kWatchdogTick) + 1;
  if (sigsetjmp(way_out_, 0) != 0) {
    running_ = 0;
    return false;
  }
  running_ = 1;
  work(argument);
  running_ = 0;
  return true;
}

}  // namespace rankrun::policy
