// Looks into one job for the user: it answers rankctl, notices a stalled start and a silence, and keeps what
// --report needs.
//
// The Launch makes one as each job is added, the first job's before its agents start, and gives it the
// messages for it. It has the job's control port on the launch host. A query takes the same way in every
// phase of the job, and whether it came to that port or up the tree.
//
// To see the ranks it sends a Survey to every host, and joins the parts that come back in Surveyed.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "frontend/outputs.h"
#include "frontend/process_table.h"
#include "inspect/control_port.h"
#include "job/supervisor.h"
#include "views/report.h"

namespace rankrun::frontend {

class Diagnosis {
 public:
  struct Callbacks {
    std::function<void(wire::Message)> send;       // to the job's hosts
    std::function<const job::HostNames&()> names;  // for the hosts of its present layout
    os::Task supervisor_changed;
    std::function<bool()> is_queued;  // in a pool
  };

  Diagnosis(os::Loop& loop, const cli::Request& request, job::Supervisor& supervisor, Outputs& outputs,
            Callbacks callbacks);

  void receive(const wire::Query& query);
  void receive(wire::Surveyed part);
  void receive(wire::Joined joined);
  void receive(wire::Ended ended);
  void receive(const wire::RankPids& pids);
  void receive(wire::DebugReply reply);

  void job_started();
  // Output has come, or something else that ends a silence.
  void note_activity() { last_activity_ = os::now(); }
  // Shows status and stacks, and then lets the supervisor end the job.
  void inspect_before_end();

  // What the hosts reported as they ended.
  wire::JobView final_view() const;
  // If an MPI program ran without ever making contact.
  std::optional<Error> singleton_warning() const;

 private:
  using Done = std::function<void(wire::JobView)>;
  struct OpenSurvey {
    wire::JobView view;
    Done done;
    std::unique_ptr<os::Timer> deadline;
  };

  const plan::JobSpec& spec() const { return supervisor_.spec(); }
  // All that can be said of the job without asking its hosts.
  wire::JobView summary() const;
  std::string_view state_name() const;
  void survey(wire::Survey request, Done done);
  void close_survey(uint64_t request_id);
  void serve(const wire::Query& query, const std::function<void(wire::Answer)>& reply);
  Result<> act_on(const wire::Query& query);
  void pass_to_debug_session(const wire::Query& query, std::function<void(wire::Answer)> reply);
  void let_go();
  void show_other_ranks(wire::JobView view);
  void check_start();
  void check_silence();
  void show(const std::string& heading, const wire::JobView& view);

  os::Loop& loop_;
  const cli::Request& request_;
  job::Supervisor& supervisor_;
  Outputs& outputs_;
  Callbacks callbacks_;
  Instant added_at_ = os::now();
  Instant last_activity_{};
  std::unique_ptr<inspect::ControlPort> port_;
  std::map<uint64_t, OpenSurvey> surveys_;
  uint64_t last_request_id_ = 0;
  os::Timer start_timer_;
  os::Timer silence_timer_;
  std::optional<Instant> warned_of_silence_since_;
  bool any_joined_ = false;
  std::string singleton_finding_;
  std::map<Rank, wire::RankView> final_ranks_;
  ProcessTable process_table_;
  bool is_let_go_ = false;
  std::map<uint64_t, std::function<void(wire::DebugReply)>> debug_calls_;
  std::optional<Instant> debugger_heard_at_;
};

}  // namespace rankrun::frontend
