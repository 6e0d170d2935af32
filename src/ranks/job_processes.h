// Every process below a keeper: which of them get a signal, and how long those that outlast the ranks are
// waited for (docs/input-output.md).
//
// The keeper lists its running ranks in ranks(), and passes on the job's orders. Each call takes a fresh look
// at /proc, gives every process a role (job/process_roles.h), and acts by role. A process that is ended
// against its will is reported through the callback, once.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "job/process_roles.h"
#include "os/pipes.h"
#include "os/processes.h"
#include "plan/job_spec.h"
#include "wire/ending.h"

namespace rankrun::ranks {

class JobProcesses {
 public:
  struct Verdict {
    bool is_over = true;
    bool is_patient = false;  // some process has a right to its time; otherwise only the dying are awaited
    wire::Lingering strays;   // no names while the ranks' own work goes on
  };
  using OnCasualty = std::function<void(const wire::Casualty&)>;

  JobProcesses(Duration grace, bool keeps_strays, OnCasualty on_casualty)
      : grace_(grace), keeps_strays_(keeps_strays), on_casualty_(std::move(on_casualty)) {}

  std::map<pid_t, Rank>& ranks() { return ranks_; }
  // Reading this descriptor's pipe is no sign of a filter.
  void note_job_input(int fd);

  // For SIGSTOP and SIGCONT.
  void signal_all(int number);
  // `was_sent`: someone else has sent SIGTERM to every process already.
  void terminate(bool spares_strays, bool was_sent);
  void kill(bool spares_strays);

  // Once the ranks have gone: begin_wait(), and then review() until it is over.
  void begin_wait();
  Verdict review();

 private:
  struct Process {
    pid_t pid = 0;
    os::ProcessStatus status;
    job::Role role = job::Role::kWork;
  };
  struct Activity {
    Duration cpu_time{};
    uint64_t written = 0;
  };
  using Choice = std::function<bool(const Process&)>;

  void look();
  void add_pipes(std::vector<job::ProcessFacts>& facts) const;
  bool send(int number, const Choice& is_chosen);
  void signal_groups(int number) const;
  void wait_for_stop(Instant sent_at) const;
  void freeze_groups() const;
  void report(const Process& process, wire::Casualty::Kind kind);
  bool is_due_for_kill(const Process& process) const;
  bool kill_those_due();
  void watch_filters();
  void terminate_leftovers();
  bool is_left_running(const Process& process, bool is_overdue) const;

  Duration grace_;
  bool keeps_strays_;
  OnCasualty on_casualty_;
  std::map<pid_t, Rank> ranks_;
  std::set<os::PipeId> job_inputs_;
  std::vector<Process> processes_;  // at the last look
  job::Roles settled_;
  std::set<pid_t> signalled_groups_;
  std::set<pid_t> reported_;
  bool is_terminating_ = false;
  bool is_killing_ = false;
  bool spares_strays_ = true;
  std::optional<Instant> stopped_at_;  // by signal_all()
  Instant waiting_since_{};
  std::optional<Instant> leftovers_terminated_at_;
  Instant filters_active_at_{};
  Activity activity_;  // of all filters, at `filters_active_at_`
};

}  // namespace rankrun::ranks
