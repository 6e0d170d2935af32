// A launch's front end, from the finished plan to its exit status. It decides nothing itself: it joins
// job::LaunchLogic to the tree, the signals, the clock, the terminal and the user's files.
//
// run() asks the Tree to place the first job, and runs the event loop. Each event goes to the logic, followed
// by advance(). The logic acts through the methods of job::FrontEnd, the last of which ends the launch.
#pragma once

#include <csignal>
#include <map>
#include <memory>
#include <optional>

#include "frontend/diagnosis.h"
#include "frontend/file_sender.h"
#include "frontend/input_forwarder.h"
#include "frontend/launch_plan.h"
#include "frontend/spawn_hosts.h"
#include "frontend/tree.h"
#include "job/launch_logic.h"
#include "os/clock.h"
#include "os/signals.h"
#include "ranks/caller_descriptors.h"
#include "views/last_words.h"

namespace rankrun::frontend {

class Launch final : private job::FrontEnd {
 public:
  // The time limit counts from `launched_at`, or in a pool from the end of the wait.
  Launch(os::Loop& loop, const cli::Request& request, LaunchPlan plan, Tree& tree, Instant launched_at);

  // As the whole of this process, which it ends.
  [[noreturn]] void run();
  // As one of many in a sweep, which runs the loop. The launch may be destroyed once `on_end` has been
  // called, and all that was posted or deferred by then has been run.
  void start(std::function<void(const views::JobRecord&)> on_end);

  void on_signal(os::CaughtSignal caught);
  void stop_ranks() { logic_.jobs().forward_signal(SIGSTOP); }

 private:
  // What the front end keeps for each job of the logic.
  struct JobParts {
    const job::Supervisor* supervisor = nullptr;
    std::unique_ptr<Diagnosis> diagnosis;
    Rank first_number = 0;                       // of its ranks, in Outputs
    std::optional<views::LastWords> last_words;  // once it has started
  };

  // job::FrontEnd.
  void send(wire::Envelope envelope) override {
    file_sender_.note(envelope);
    tree_.send(std::move(envelope));
  }
  void say(const Error& note) override { outputs_.say(about_launch(note)); }
  void say_cause(const Error& cause) override { outputs_.say_cause(about_launch(cause)); }
  void waiting(const std::string& text) override { outputs_.show_waiting(text); }
  void place_spawned(wire::JobKey key, const plan::JobSpec& parent, const plan::Call& call) override;
  void place_again(wire::JobKey key, const Shared<plan::JobSpec>& spec) override;
  void place_on_hosts(wire::JobKey key, plan::JobSpec spec, const Result<SpawnHosts>& hosts);
  void refuse_spawn(wire::JobKey key, const Error& error);
  void cancel_placing(const job::Cause& cause) override {
    end_cause_ = cause;
    tree_.cancel(cause);
  }
  void shut_down_tree() override;
  void end_attempt() override;
  void job_added(job::Supervisor& supervisor) override;
  void job_removed(wire::JobKey key) override;
  void open_outputs(wire::JobKey key) override;
  void inspect(wire::JobKey key) override { jobs_.at(key).diagnosis->inspect_before_end(); }
  void explain_by_output(wire::JobKey key, job::Cause& cause) override;
  void observe(wire::JobKey key, job::Observation observation) override;
  void write(wire::JobKey key, wire::Output output) override;
  bool has_room() override { return outputs_.has_room(); }
  bool is_written() override { return outputs_.is_written() && stalled_files_.empty(); }
  uint64_t progress() const override;
  std::optional<job::FileCall> file_call() const override;
  void abandon_file_work() override { worker_.abandon(); }
  void finish_output() override;
  void close_files() override;
  void write_report() override;
  void exit(int status) override;
  [[noreturn]] void end_process(int status) const;

  // One for each kind of job::Observation.
  void on(Diagnosis& diagnosis, const wire::Prepared& prepared);
  void on(Diagnosis& diagnosis, wire::Ended ended);
  void on(Diagnosis& /*diagnosis*/, const wire::InputTaken& taken) { input_.receive(taken); }
  static void on(Diagnosis& diagnosis, wire::Suspension /*suspension*/) { diagnosis.note_activity(); }
  static void on(Diagnosis& diagnosis, wire::Joined joined) { diagnosis.receive(joined); }
  static void on(Diagnosis& diagnosis, wire::Surveyed part) { diagnosis.receive(std::move(part)); }
  static void on(Diagnosis& diagnosis, const wire::Query& query) { diagnosis.receive(query); }
  static void on(Diagnosis& diagnosis, const wire::RankPids& pids) { diagnosis.receive(pids); }
  static void on(Diagnosis& diagnosis, wire::DebugReply reply) { diagnosis.receive(std::move(reply)); }
  void on(Diagnosis& diagnosis, const wire::FileFailure& failure);
  void on(Diagnosis& diagnosis, const wire::FileStall& stall);
  void on(Diagnosis& /*diagnosis*/, const wire::HostLost& lost) { input_.forget(lost.all()); }
  void hand_over_file(wire::JobKey key, const wire::FileWish& wish);

  wire::JobKey first_key() const { return logic_.jobs().first().key(); }
  Tree::Events tree_events();
  void on_placed(wire::JobKey key, const job::Placement& placement);
  void add_to_outputs(wire::JobKey key);
  void on_outputs_opened(wire::JobKey key, const Result<Rank>& first_number);
  void on_failure(const Error& error);
  void advance();

  void offer_descriptors();
  Error about_launch(const Error& note) const;
  wire::Microseconds age() const { return os::uptime() - began_; }
  void log(const std::string& text);
  views::JobRecord record() const;

  os::Loop& loop_;
  const cli::Request& request_;
  LaunchPlan plan_;
  Tree& tree_;
  Instant launched_at_;
  wire::Microseconds began_;  // as os::uptime() has it
  std::function<void(const views::JobRecord&)> on_end_;
  FileWorker worker_;
  FileSender file_sender_{loop_, [this](wire::Envelope envelope) { tree_.send(std::move(envelope)); }};
  Outputs outputs_;
  InputForwarder input_;
  job::LaunchLogic logic_;
  std::map<wire::JobKey, JobParts> jobs_;
  std::map<std::string, HostId> stalled_files_;  // of those that hosts write themselves, by path
  uint32_t spawned_ranks_ = 0;                   // that have been asked for
  views::Milestones milestones_;
  std::map<HostId, wire::Findings> findings_;  // for --dry-run and --explain
  os::Timer timer_;                            // for the logic's deadline
  os::Timer pulse_;                            // see os::now()
  std::unique_ptr<ranks::DescriptorOffer> descriptors_;
  std::optional<Instant> timer_deadline_;
  std::optional<job::Cause> end_cause_;  // once no further job may be placed
  bool is_advance_due_ = false;
  bool interrupted_at_terminal_ = false;
  bool has_said_input_is_spent_ = false;
};

}  // namespace rankrun::frontend
