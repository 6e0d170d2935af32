#include "ctl/interruption.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "os/loop.h"
#include "os/processes.h"
#include "os/signals.h"

namespace rankrun::ctl {
namespace {

constexpr Duration kTimeForLaunchersToEnd = std::chrono::seconds(5);

void end_launchers() {
  const std::vector<pid_t> launchers = os::children_of(getpid());
  for (const pid_t pid : launchers) kill(-pid, SIGTERM);
  const auto is_running = [](pid_t pid) {
    const auto status = os::process_status(pid);
    return status && status->state != 'Z';
  };
  for (const Instant deadline = os::now() + kTimeForLaunchersToEnd;
       std::ranges::any_of(launchers, is_running) && os::now() < deadline;)
    usleep(10'000);
}

// Held from the signal on, so that rankctl dies of it, and does not exit over the launcher's failure.
std::mutex& exit_lock() {
  static std::mutex mutex;
  return mutex;
}

}  // namespace

void pass_on_interruptions() {
  sigset_t ending;
  sigemptyset(&ending);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action{};
    if (sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) sigaddset(&ending, number);
  }
  pthread_sigmask(SIG_BLOCK, &ending, nullptr);
  std::ignore = std::atexit([] { exit_lock().lock(); });
  std::thread([ending] {
    int number = 0;
    if (sigwait(&ending, &number) != 0) return;
    exit_lock().lock();
    end_launchers();
    os::die_of(number);
  }).detach();
}

}  // namespace rankrun::ctl
