// Runs a sweep's jobs in a pool, and stores their results.
//
// Each attempt is an ordinary frontend::Launch, so a line does all that it would after rankrun. They all run
// in this process, over one link, which saves a process and a handshake for each.
#pragma once

#include <deque>
#include <list>
#include <map>
#include <memory>

#include "frontend/launch.h"
#include "pool/pool_client.h"
#include "sweep/job_queue.h"
#include "sweep/results_folder.h"

namespace rankrun::sweep {

struct Sweep {
  std::string source;  // the name of the file of jobs
  const std::vector<ListedJob>& jobs;
  JobQueue& queue;
  ResultsFolder& folder;
  const Environment& caller;
};

class Runner {
 public:
  Runner(os::Loop& loop, os::Signals& signals, std::shared_ptr<pool::PoolLink> link, Sweep sweep);

  // Runs the loop until every job has ended, and prints the failures. Gives the signal that has cut it short,
  // if any.
  std::optional<os::CaughtSignal> run();

 private:
  struct Attempt {
    size_t job = 0;
    uint32_t number = 0;
    std::string stem;  // of its files
    std::array<os::Fd, 2> files;
    cli::Request request;
    std::unique_ptr<pool::PoolClient> client;
    std::unique_ptr<frontend::Launch> launch;
    std::optional<Instant> dequeued_at;
    bool has_ended = false;
  };
  using Attempts = std::list<Attempt>;

  // One that has ended, and whose result is not yet believed.
  struct Held {
    Attempts::iterator attempt;
    views::JobRecord record;
    Instant until;
  };

  void advance();
  void start_jobs();
  Result<> start_next(size_t job);
  Result<> launch(Attempts::iterator attempt);
  void on_end(Attempts::iterator attempt, const views::JobRecord& record);
  void finish_held();
  void finish(Attempts::iterator attempt, views::JobRecord record);
  Ending ending_of(const views::JobRecord& record) const;
  void note_failure(const Attempt& attempt, const job::Cause& cause);
  void cancel_waiting();
  // No further job is started.
  void give_up(const Error& error);
  void on_signal(os::CaughtSignal caught);
  void tick();
  void say(const Error& note);
  void show_progress(std::string_view text);

  os::Loop& loop_;
  std::shared_ptr<pool::PoolLink> link_;
  Sweep sweep_;
  Attempts attempts_;
  Attempts finished_;
  std::deque<Held> held_;
  size_t most_attempts_;

  uint64_t reserved_ = 0;               // for the results of `attempts_`
  std::map<uint32_t, Error> failures_;  // the first few, by line
  size_t failure_count_ = 0;
  bool has_given_up_ = false;
  std::optional<os::CaughtSignal> interruption_;
  bool is_on_terminal_;
  Instant began_at_ = os::now();
  Instant synced_at_ = began_at_;
  os::Timer next_turn_;
  os::Timer hold_timer_;
  os::Timer ticker_;
};

}  // namespace rankrun::sweep
