// One launch from start to exit: joins the front end's logic to the root agent, the signals and the terminal.
#pragma once

#include <memory>
#include <optional>

#include "agent/agent.h"
#include "frontend/diagnosis.h"
#include "frontend/input_forwarder.h"
#include "frontend/launch_plan.h"
#include "frontend/outputs.h"
#include "job/supervisor.h"
#include "job/tree_start.h"

namespace rankrun::frontend {

class Launch final : private job::Console {
 public:
  Launch(os::Loop& loop, os::Signals& signals, const cli::Request& request, LaunchPlan plan);

  // Ends the process.
  [[noreturn]] void run();

 private:
  void send(wire::Envelope envelope) override;
  Result<> before_start() override;
  bool examine() override;
  void say(const Error& note) override;
  void waiting(const std::string& text) override { outputs_.show_waiting(text); }

  void receive(wire::Envelope envelope);
  void on_signal(os::CaughtSignal caught);
  void on_failure(const Error& error);
  void on_time();
  void check_reader();
  void log(const std::string& text);

  void advance();
  void give_credit();
  void wind_up();
  job::JobRecord record() const;
  int status() const;
  [[noreturn]] void exit();

  os::Loop& loop_;
  const cli::Request& request_;
  LaunchPlan plan_;
  Instant launched_at_ = os::now();
  Outputs outputs_;
  InputForwarder input_;
  agent::Agent agent_;
  job::TreeStart tree_start_;
  job::Supervisor supervisor_;
  Diagnosis diagnosis_;
  job::Milestones milestones_;
  std::map<HostId, wire::Findings> findings_;
  job::Debt debt_;
  os::Timer timer_;
  os::Timer reader_timer_;

  bool job_begun_ = false;
  bool winding_up_ = false;
  bool tree_down_ = false;
  bool hurried_ = false;
  bool reader_given_up_ = false;
  bool interrupted_at_terminal_ = false;
  uint64_t last_progress_ = 0;
  std::optional<job::Cause> start_cause_;  // if the agents did not all start
  std::optional<job::Cause> late_cause_;   // after the job had ended
};

}  // namespace rankrun::frontend
