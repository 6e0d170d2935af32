// Keeps the facts about this host's ranks that the job's logic has no use for, such as their times, and
// answers surveys: the questions of rankctl, --timeout and --silence-limit.
//
// It learns of the ranks as an observer of HostJob. Surveys are worked through in order, a step at a time
// from a timer, so that the job's output and heartbeats go on meanwhile.
#pragma once

#include <deque>
#include <map>
#include <memory>

#include "inspect/crash_catcher.h"
#include "inspect/stack_taker.h"
#include "job/host_job.h"
#include "os/loop.h"
#include "ranks/step_tasks.h"

namespace rankrun::inspect {

class RankInspector final : public job::RankObserver {
 public:
  // `tasks` is null unless the ranks are a step's tasks, which take their own stacks.
  RankInspector(os::Loop& loop, HostId host, const plan::JobSpec& spec, job::HostJob& job,
                CrashCatcher& crashes, ranks::StepTasks* tasks);

  // Times count from here.
  void begin();
  void rank_started(Rank rank, int pid) override;
  void rank_joined(Rank rank) override;
  void rank_wrote(Rank rank) override { records_.at(rank).wrote_at = os::now(); }
  void rank_exited(Rank rank, const job::RankExit& exit) override;

  std::vector<wire::RankView> views() const;
  // Answered through the job, later.
  void survey(const wire::Survey& request);

 private:
  struct Record {
    std::optional<wire::Microseconds> started_at, joined_at, ended_at;
    std::optional<Instant> wrote_at;
    job::RankExit exit;
  };
  struct Work {
    wire::Survey request;
    Instant asked_at;
    std::optional<Instant> sampled_at;
    bool has_begun = false;
    std::vector<wire::RankView> views;
    size_t stacks_taken = 0;
  };

  wire::Microseconds elapsed() const;
  void step();
  void take_next_stack(Work& work);
  void begin_work(Work& work) const;
  void report_pids();

  HostId host_;
  bool is_held_;
  job::HostJob& job_;
  CrashCatcher& crashes_;
  std::chrono::steady_clock::time_point began_;
  std::map<Rank, Record> records_;
  std::deque<Work> work_;
  StackTaker stacks_;
  ranks::StepTasks* tasks_;
  os::Timer timer_;
  os::Timer pids_timer_;
};

}  // namespace rankrun::inspect
