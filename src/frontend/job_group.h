// A launch's jobs: the first, and all that it spawns. They share one exit contract, so the first cause in any
// of them decides the status and ends them all.
#pragma once

#include <map>
#include <memory>

#include "frontend/running_job.h"

namespace rankrun::frontend {

inline constexpr wire::JobKey kFirstJob = 1;

class JobGroup {
 public:
  JobGroup(os::Loop& loop, const cli::Request& request, Tree& tree, Outputs& outputs, Instant launched_at,
           os::Task on_change);

  void begin(Shared<plan::JobSpec> spec, std::function<Result<>()> before_start);
  void receive(wire::Envelope envelope);
  // Takes whatever step the last event has made possible.
  void advance();

  bool has_begun() const { return !jobs_.empty(); }
  bool is_over() const;
  RunningJob& first() const { return *jobs_.at(kFirstJob); }
  void for_each(const std::function<void(RunningJob&)>& visit) const;
  bool any(bool (job::Supervisor::*test)() const) const;

  // As Supervisor's, for them all.
  Error verdict() const;
  std::optional<job::Cause> first_cause() const;

 private:
  struct Spawn {
    wire::JobKey parent = 0;
    plan::Return answer;
    bool expects_init = false;  // the caller is MPI_Comm_spawn, which waits for its children's MPI_Init
    bool is_answered = false;
  };

  RunningJob& add(wire::JobKey key, Shared<plan::JobSpec> spec, std::function<Result<>()> before_start);
  void spawn(wire::JobKey parent, const plan::Call& call);
  void answer(wire::JobKey key, std::optional<std::string> failure);
  void follow_spawn(wire::JobKey key, RunningJob& job);
  void end_all_but(const RunningJob& origin);

  os::Loop& loop_;
  const cli::Request& request_;
  Tree& tree_;
  Outputs& outputs_;
  Instant launched_at_;
  os::Task on_change_;
  os::Timer timer_;
  std::map<wire::JobKey, std::unique_ptr<RunningJob>> jobs_;
  std::map<wire::JobKey, Spawn> spawns_;
  wire::JobKey last_key_ = kFirstJob;
  RunningJob* first_failed_ = nullptr;
  RunningJob* ended_all_ = nullptr;
};

}  // namespace rankrun::frontend
