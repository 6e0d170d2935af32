// The jobs of one attempt: the first, and all that it spawns. They share one exit status, so the first cause
// in any of them decides it and ends them all.
//
// Every message that reaches the front end comes to receive(), which hands it to its job's Supervisor or to
// the FrontEnd. A spawn goes like this: its Call becomes FrontEnd::place_spawned, placed() gives it a
// Supervisor, and the caller is answered once its ranks have been started or cannot be.
//
// The first job's placement is held back until its spares have been checked, by jobs that start no ranks, and
// until the lost hosts of the last attempt have ended theirs.
//
// LaunchLogic owns the group, and calls advance() after every event.
#pragma once

#include <map>
#include <optional>

#include "job/credit.h"
#include "job/front_end.h"
#include "job/repeated_messages.h"

namespace rankrun::job {

inline constexpr wire::JobKey kFirstJob = 1;  // of the first attempt

class JobGroup {
 public:
  JobGroup(const HostNames& names, Deadlines deadlines, FrontEnd& front_end,
           wire::JobKey first_key = kFirstJob)
      : names_(names),
        deadlines_(deadlines),
        front_end_(front_end),
        first_key_(first_key),
        last_key_(first_key) {}

  // Comes first. The front end then places this job.
  void begin(const Shared<plan::JobSpec>& planned, Instant not_before = {}) {
    not_before_ = not_before;
    add(first_key_, planned);
  }
  void placed(wire::JobKey key, const Placement& placement, Instant now);
  void outputs_opened(wire::JobKey key, const Result<>& opened, Instant now);
  void receive(wire::Envelope envelope, Instant now);
  // Takes whatever step the last event has made possible.
  void advance(Instant now);

  // These are as Supervisor's, for all the jobs.
  void on_time(Instant now);
  std::optional<Instant> deadline() const;
  void interrupt(int signal_number, Instant now, bool by_scheduler);
  void forward_signal(int signal_number);
  void abandon_output();
  bool has_processes() const { return any(&Supervisor::has_processes); }
  bool is_end_requested() const { return any(&Supervisor::is_end_requested); }
  bool is_over() const;
  Error verdict() const;
  std::optional<Cause> first_cause() const;

  const Supervisor& first() const { return jobs_.at(first_key_).supervisor; }
  const Deadlines& deadlines() const { return deadlines_; }
  wire::JobKey last_key() const { return last_key_; }
  const std::vector<Death>& deaths() const { return deaths_; }
  // Whether first_cause() arose in that job, and not in a spawned one.
  bool has_first_job_failed() const { return first_failed_ == &first(); }
  // A job whose failure would be the launch's. Null if all such are over.
  Supervisor* unfinished_job();

 private:
  struct Job {
    Job(wire::JobKey key, Shared<plan::JobSpec> spec, const JobGroup& group)
        : supervisor(key, std::move(spec), group.names_, group.deadlines_, group.front_end_) {}

    Supervisor supervisor;
    CreditOwed owed;
    RepeatedMessages repeats;
  };
  // From the Call until the spawned job is over.
  struct Spawn {
    wire::JobKey parent = 0;
    plan::Return answer;
    bool expects_init = false;  // the caller is MPI_Comm_spawn, which waits for its children's MPI_Init
    bool is_answered = false;
  };

  // One for each message whose route ends at the front end.
  void on(Job& job, const plan::Call& call, Instant now);
  void on(Job& job, wire::Output output, Instant now);
  void on(Job& job, wire::LibraryMessage message, Instant now);
  void on(Job& job, wire::Joined joined, Instant now);
  // The rest are News, an Observation or both.
  template <class T>
  void on(Job& job, const T& message, Instant now)
    requires std::is_convertible_v<T, Supervisor::News> || std::is_convertible_v<T, Observation>;

  Job& add(wire::JobKey key, const Shared<plan::JobSpec>& spec);
  bool counts_for_launch(const Supervisor& job) const;
  void remove(wire::JobKey key);
  bool any(bool (Supervisor::*test)() const) const;
  void give_credit(Job& job);
  void note_failure(const Supervisor& job);
  void place_first(Instant now);
  void check_next_spares();
  void follow_spare_check(Instant now);
  void tell_deaths(Instant now);
  void answer_spawn(wire::JobKey key, std::optional<std::string> failure);
  void follow_spawn(wire::JobKey key, Instant now);
  void fail_waiting_parent(const Job& child, const Spawn& spawn, Instant now);
  void end_all_with(const Supervisor& origin, Instant now);

  const HostNames& names_;
  Deadlines deadlines_;
  FrontEnd& front_end_;
  std::map<wire::JobKey, Job> jobs_;
  std::map<wire::JobKey, Spawn> spawns_;
  wire::JobKey first_key_;
  wire::JobKey last_key_;

  // While the first job is being placed.
  std::optional<Shared<plan::JobSpec>> held_;
  Instant not_before_{};
  IdSet unchecked_spares_;
  std::optional<wire::JobKey> spare_check_;
  std::vector<wire::HostLost> early_losses_;

  std::vector<Death> deaths_;
  bool has_survivors_ = false;  // some rank has ended well since the first of those
  // They differ only under --keep-going, or while an abort is checked. Neither job is ever removed.
  const Supervisor* first_failed_ = nullptr;  // gives the status
  const Supervisor* ended_all_ = nullptr;     // has ended the others
};

}  // namespace rankrun::job
