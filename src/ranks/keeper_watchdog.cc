#include "ranks/keeper_watchdog.h"

#include "os/processes.h"

namespace rankrun::ranks {
namespace {

constexpr Duration kWatchdogInterval = std::chrono::seconds(1);
// Within the front end's own wait, so that the agent's account of what is stuck reaches the user.
constexpr Duration kPatienceAfterRequest = std::chrono::seconds(4);
constexpr Duration kPatience = std::chrono::seconds(10);

Duration cpu_time_of_dying(pid_t keeper) {
  Duration total{};
  for (const pid_t pid : os::descendants_of(keeper)) {
    const auto status = os::process_status(pid);
    if (status && status->is_exiting) total += status->cpu_time;
  }
  return total;
}

}  // namespace

void KeeperWatchdog::expect_end(pid_t keeper, bool is_requested) {
  keeper_ = keeper;
  is_requested_ |= is_requested;
  if (!timer_.is_running()) timer_.start(kWatchdogInterval);
}

void KeeperWatchdog::check() {
  // A process with much memory can take a minute to die, and is busy meanwhile.
  const Duration cpu_time = cpu_time_of_dying(keeper_);
  if (cpu_time != dying_cpu_time_ && !is_requested_) stuck_for_ = {};
  dying_cpu_time_ = cpu_time;

  stuck_for_ += kWatchdogInterval;
  if (stuck_for_ < (is_requested_ ? kPatienceAfterRequest : kPatience)) {
    timer_.start(kWatchdogInterval);
  } else {
    on_stuck_();
  }
}

}  // namespace rankrun::ranks
