// One launch from start to exit: joins its jobs to the tree, the signals, the terminal and the report.
#pragma once

#include <map>
#include <optional>

#include "frontend/input_forwarder.h"
#include "frontend/job_group.h"
#include "frontend/launch_plan.h"
#include "os/signals.h"
#include "ranks/caller_descriptors.h"

namespace rankrun::frontend {

class Launch {
 public:
  Launch(os::Loop& loop, os::Signals& signals, const cli::Request& request, LaunchPlan plan, Tree& tree);

  // Ends the process.
  [[noreturn]] void run();

 private:
  void on_placed(const tl::expected<Shared<plan::JobSpec>, job::Cause>& placed);
  Result<> before_start();
  void receive(wire::Envelope envelope);
  void on_signal(os::CaughtSignal caught);
  void forward_signal(int number);
  void offer_descriptors();
  void on_failure(const Error& error);
  void check_reader();
  void log(const std::string& text);

  void advance();
  void wind_up();
  std::optional<job::Cause> first_cause() const;
  int status() const;
  views::JobRecord record() const;
  [[noreturn]] void exit();

  os::Loop& loop_;
  const cli::Request& request_;
  LaunchPlan plan_;
  Tree& tree_;
  Instant launched_at_ = os::now();
  Outputs outputs_;
  InputForwarder input_;
  JobGroup jobs_;
  std::unique_ptr<inspect::ControlPort> early_port_;  // until the first job has its own
  views::Milestones milestones_;
  std::map<HostId, wire::Findings> findings_;
  os::Timer time_limit_;  // while the first job is being placed
  os::Timer reader_timer_;
  os::Timer pulse_;
  std::unique_ptr<ranks::DescriptorOffer> descriptors_;

  bool winding_up_ = false;
  bool tree_down_ = false;
  bool end_requested_ = false;
  bool reader_given_up_ = false;
  bool interrupted_at_terminal_ = false;
  uint64_t last_progress_ = 0;
  std::optional<job::Cause> start_cause_;  // if the first job was never placed
  std::optional<job::Cause> late_cause_;   // after the jobs had ended
};

}  // namespace rankrun::frontend
