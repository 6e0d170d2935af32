#include "sweep/stall_watch.h"

#include <unistd.h>

#include <atomic>
#include <csignal>

#include "base/format.h"
#include "os/fd.h"
#include "os/signals.h"
#include "os/thread.h"

namespace rankrun::sweep {
namespace {

std::atomic<int> seconds_stalled = 0;

void exit_if_signalled() {
  sigset_t pending;
  sigpending(&pending);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    if (sigismember(&pending, number) == 1) os::exit_now(kStatusSignalBase + number);
  }
}

}  // namespace

void note_loop_turn() { seconds_stalled = 0; }

void watch_for_stall(const std::string& folder) {
  constexpr int kLongStall = 10;
  std::ignore = os::start_thread([folder] {
    while (true) {
      sleep(1);
      const int seconds = ++seconds_stalled;
      if (seconds == kLongStall) {
        os::write_all(STDERR_FILENO,
                      render({format("the sweep has been waiting {} s for a file, most likely in {}", seconds,
                                     in_quotes(folder)),
                              "Its file system may be hanging."}));
      }
      if (seconds >= kLongStall) exit_if_signalled();
    }
  });
}

}  // namespace rankrun::sweep
