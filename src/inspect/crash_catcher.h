// --backtrace on one host: it keeps the stack with which each rank has died.
//
// Each rank starts stopped. As an observer of HostJob this gives it an os::ExitTracer, and lets it run. A
// process can have only one tracer, so whoever else wants to look at a rank borrows it first. Without
// --backtrace nothing is traced, and a rank is lent at once.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "job/host_job.h"
#include "os/exit_tracer.h"
#include "os/loop.h"
#include "os/stack_reader.h"

namespace rankrun::inspect {

class CrashCatcher final : public job::RankObserver {
 public:
  struct Crash {
    std::vector<Frame> stack;  // outermost first
    std::string problem;       // if there is none
    std::string process;       // its name, unless it is the rank's own
    int wait_status = 0;
  };

  CrashCatcher(os::Loop& loop, const plan::JobSpec& spec)
      : spec_(spec), timer_(loop, [this] { hand_over_loans(); }) {}
  ~CrashCatcher() override;

  void rank_started(Rank rank, int pid) override;
  void rank_exited(Rank rank, const job::RankExit& /*exit*/) override { ranks_.erase(rank); }
  // Nothing that dies from now on is of interest.
  void note_ending();

  std::optional<Crash> crash_of(Rank rank) const;

  // `then` is called once the rank is free, maybe before this returns. Each loan ends with give_back().
  void borrow(Rank rank, os::Task then);
  void give_back(Rank rank);

 private:
  // With the tracers' threads, which may outlast this object.
  struct Shared {
    std::atomic<bool> is_ending = false;
    uint64_t earlier_memory_kills = 0;
    std::mutex reading;
    std::optional<Result<std::unique_ptr<os::StackReader>>> reader;
    std::mutex listing;
    std::map<Rank, Crash> crashes;

    void on_death(Rank rank, pid_t rank_pid, pid_t pid, pid_t thread, int wait_status);
  };

  struct Traced {
    pid_t pid = 0;
    std::optional<os::ExitTracer> tracer;
    int loans = 0;
  };

  void trace(Rank rank, bool continues);
  void hand_over_loans();

  const plan::JobSpec& spec_;
  std::shared_ptr<Shared> shared_;  // null until a rank is traced
  std::map<Rank, Traced> ranks_;
  std::vector<std::pair<Rank, os::Task>> borrowers_;
  os::Timer timer_;
};

}  // namespace rankrun::inspect
