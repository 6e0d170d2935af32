// One job on this host, in the agent. It joins the job's logic to the parts that touch real processes.
//
// The agent hands each of the job's messages to logic(), a job::HostJob, which acts through the job::Ranks
// methods here. Those drive the keeper, the ranks' pipes and the PMI servers, whose news goes back to
// HostJob. Nothing here may block, since the agent serves other jobs too: work on files belongs in the
// keeper.
#pragma once

#include <memory>
#include <optional>

#include "inspect/control_port.h"
#include "inspect/crash_catcher.h"
#include "inspect/debug_sessions.h"
#include "inspect/rank_inspector.h"
#include "inspect/session_deadlock.h"
#include "inspect/singleton_detector.h"
#include "inspect/stop_detector.h"
#include "job/host_job.h"
#include "pmix/library_probe.h"
#include "ranks/file_receiver.h"
#include "ranks/job_files.h"
#include "ranks/keeper.h"
#include "ranks/rank_input.h"
#include "ranks/rank_output.h"
#include "ranks/wire_up.h"

namespace rankrun::agent {

class LocalJob final : private job::Ranks, private ranks::Keeper::Listener {
 public:
  // `on_ended` is called when the job's last process here has gone. `step` is null unless the ranks are the
  // tasks of an srun step, which then take the keeper's place.
  LocalJob(os::Loop& loop, os::Signals& signals, pmix::Servers& pmix_servers,
           const Shared<plan::JobSpec>& spec, plan::HostFacts host, job::HostJob::Report report,
           os::Task on_ended, ranks::StepTasks* step);
  ~LocalJob() override;

  job::HostJob& logic() { return logic_; }

  // Whether it can be destroyed. If only its files are left, `on_ended` is called again when they have gone.
  bool wind_up();
  // See wire::Lease. It does nothing for a job that needs no strict watch.
  void renew_lease(Duration time);

 private:
  // From HostJob.
  void prepare() override;
  void start(const wire::Start& order) override;
  void signal(int number) override;
  void freeze(int pid) override;
  bool is_dying(int pid) override;
  void end(const wire::End& order) override;
  void resume_output() override { output_.resume(); }
  void feed_input(const wire::Input& input) override { input_.feed(input); }
  void wire_up(const job::WireUpMessage& message) override;
  void signal_chosen(const wire::Signal& signal) override;
  void survey(const wire::Survey& request) override { inspector_.survey(request); }
  void answer_query(const wire::Answer& answer) override;
  void take_file(const wire::FileGrant& grant) override { output_.take_file(grant); }
  void let_go() override;
  void copy(const job::CopyMessage& message) override {
    if (receiver_) receiver_->receive(message);
  }
  void debug(const wire::DebugCall& call) override { debug_sessions_.serve(call); }

  // From the keeper.
  void keeper_prepared(const wire::KeeperPrepared& news) override;
  void pipe_rescued(Rank rank, os::Fd pipe) override {
    output_.add(rank, wire::Stream::kOutput, std::move(pipe));
  }
  void files_made(const wire::FilesMade& files) override { files_.made(files); }
  void rank_started(Rank rank, int pid, ranks::Keeper::RankStreams streams) override;
  void rank_exited(const wire::RankExited& exit) override;
  void keeper_failed(std::optional<Rank> rank, const Error& error) override { logic_.failed(rank, error); }
  void keeper_warned(const Error& warning) override { logic_.warn(warning); }
  void rank_raised(const wire::RankError& error) override { logic_.report(error); }
  void some_rank_stopped() override { stop_detector_.look_soon(); }
  void strays_linger(wire::Lingering strays) override;
  void keeper_finished(std::vector<wire::Casualty> casualties) override;

  void fork_keeper();
  void files_received(const wire::CopyOutcome& outcome);
  void order_keeper(const wire::KeeperOrder& order);
  bool may_lack_pmix(const wire::RankExited& exit) const;
  void report_exit(const wire::RankExited& exit);
  void report_end(std::vector<wire::Casualty> casualties);
  std::string evidence_for(const wire::RankExited& exit);
  std::string backtrace_of(Rank rank) const;
  void add_isolation(wire::Failure& failure) const;

  os::Loop& loop_;
  os::Signals& signals_;

  pmix::Servers& pmix_servers_;
  Shared<plan::JobSpec> spec_;
  plan::HostFacts host_;
  os::Task on_ended_;
  ranks::StepTasks* step_;
  job::HostJob logic_;
  inspect::CrashCatcher crashes_;
  inspect::RankInspector inspector_;
  inspect::DebugSessions debug_sessions_;
  inspect::StopDetector stop_detector_;
  inspect::SingletonDetector singleton_detector_;
  std::unique_ptr<inspect::ControlPort> control_port_;
  ranks::RankOutput output_;
  ranks::RankInput input_;
  ranks::Keeper keeper_;
  ranks::JobFiles files_;
  std::unique_ptr<ranks::FileReceiver> receiver_;  // if the job brings files
  wire::KeeperPrepared prepared_;
  std::unique_ptr<ranks::WireUp> wire_up_;
  std::optional<inspect::SessionDeadlockDetector> session_detector_;

  uint64_t earlier_memory_kills_ = 0;
  bool killing_ = false;
  // Why the ranks may be stopped.
  bool is_held_;
  bool is_suspended_ = false;
  bool is_out_of_lease_ = false;
  pmix::LibraryProbe pmix_probe_;
};

}  // namespace rankrun::agent
