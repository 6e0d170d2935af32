// Looks into the running job: answers rankctl, notices a stalled start and a silence, and keeps the record.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "frontend/launch_plan.h"
#include "frontend/outputs.h"
#include "inspect/control_port.h"
#include "job/supervisor.h"
#include "views/report.h"

namespace rankrun::frontend {

// All that can be said of a job without asking its hosts.
wire::JobView view_before_start(const plan::JobSpec& spec, const job::HostNames& names, Duration elapsed);
job::Cause killed_by_rankctl();

class Diagnosis {
 public:
  struct Callbacks {
    std::function<void(wire::Message)> send;  // to the job's hosts
    os::Task supervisor_changed;
  };

  Diagnosis(os::Loop& loop, const cli::Request& request, Shared<plan::JobSpec> spec,
            const job::HostNames& names, job::Supervisor& supervisor, Outputs& outputs, Callbacks callbacks);

  void job_started();
  // Returns whether the message was for it alone.
  bool receive(wire::Message& message);
  // Output has come.
  void note_activity() { last_activity_ = os::now(); }
  // Shows status and stacks, and then lets the supervisor end the job that it has marked for its end.
  void inspect_before_end();

  // What the hosts reported as they ended.
  wire::JobView final_view() const;
  bool has_any_joined() const { return any_joined_; }
  // If an MPI program ran without ever making contact.
  std::optional<Error> singleton_warning() const;

 private:
  using Done = std::function<void(wire::JobView)>;
  struct OpenSurvey {
    wire::JobView view;
    Done done;
    std::unique_ptr<os::Timer> deadline;
  };

  wire::JobView summary() const;
  void survey(wire::Survey request, Done done);
  void close_survey(uint64_t request_id);
  void serve(const wire::Query& query, const std::function<void(wire::Answer)>& reply);
  Result<> act_on(const wire::Query& query);
  void check_start();
  void check_silence();
  void show(const std::string& heading, const wire::JobView& view);

  os::Loop& loop_;
  const cli::Request& request_;
  Shared<plan::JobSpec> spec_;
  const job::HostNames& names_;
  job::Supervisor& supervisor_;
  Outputs& outputs_;
  Callbacks callbacks_;
  Instant launched_at_ = os::now();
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
};

}  // namespace rankrun::frontend
