#include "frontend/planning_limit.h"

#include <unistd.h>

#include <condition_variable>
#include <csignal>
#include <mutex>
#include <semaphore>

#include "frontend/report_file.h"
#include "os/thread.h"

namespace rankrun::frontend {
namespace {

constexpr Duration kTimeForLastWords = std::chrono::seconds(1);

// The thread outlives the claiming of signals by a moment, and so must never take one.
int start_thread_without_signals(std::function<void()> body) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const int error = os::start_thread(std::move(body));
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return error;
}

[[noreturn]] void end_overdue_planning(Duration limit, const std::string& report_file) {
  job::Cause cause = job::explain_timeout(limit);
  cause.advice =
      "It was still being planned. A host file, a policy file or hwloc's topology may be slow to read.";
  // Stderr and the report may have stalled too.
  std::binary_semaphore is_told{0};
  const auto tell = [&] {
    os::write_all(STDERR_FILENO, render(cause));
    report_refusal(report_file, cause);
    is_told.release();
  };
  const int error = os::start_thread(tell);
  if (error != 0) tell();
  std::ignore = is_told.try_acquire_for(kTimeForLastWords);
  _exit(cause.status);
}

}  // namespace

struct PlanningLimit::Watcher {
  // It counts in short steps, so that time spent suspended counts as one of them.
  void run() {
    std::unique_lock lock(mutex);
    while (!limit || spent < *limit) {
      const Duration step = limit ? std::min(*limit - spent, os::kClockPulse) : os::kClockPulse;
      finished.wait_for(lock, step, [this] { return is_finished; });
      if (is_finished) return;
      spent += step;
    }
    end_overdue_planning(*limit, report_file);  // with the lock, so that finish() never returns
  }

  std::mutex mutex;
  std::condition_variable finished;
  bool is_finished = false;
  std::optional<Duration> limit;
  std::string report_file;
  Duration spent{};
};

void PlanningLimit::set(const cli::Request& request) {
  if (!watcher_ && !request.timeout) return;
  if (!watcher_) {
    watcher_ = std::make_shared<Watcher>();
    watcher_->spent = os::now() - began_at_;
    // Without a thread, the limit is still kept as soon as planning ends.
    std::ignore = start_thread_without_signals([watcher = watcher_] { watcher->run(); });
  }
  const std::lock_guard lock(watcher_->mutex);
  watcher_->limit = request.timeout;
  watcher_->report_file = request.diagnosis.report_file;
}

Instant PlanningLimit::finish() {
  if (!watcher_) return began_at_;
  const std::lock_guard lock(watcher_->mutex);
  watcher_->is_finished = true;
  watcher_->finished.notify_one();
  return std::max(began_at_, os::now() - watcher_->spent - os::kClockPulse);
}

}  // namespace rankrun::frontend
