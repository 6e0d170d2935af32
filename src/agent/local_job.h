// One job's processes on this host: joins the job's logic to the keeper, the pipes and the PMI servers.
#pragma once

#include <memory>
#include <optional>

#include "inspect/control_port.h"
#include "inspect/rank_inspector.h"
#include "inspect/session_deadlock.h"
#include "inspect/singleton_detector.h"
#include "job/host_job.h"
#include "ranks/keeper.h"
#include "ranks/rank_commands.h"
#include "ranks/rank_input.h"
#include "ranks/rank_output.h"
#include "ranks/wire_up.h"

namespace rankrun::agent {

class LocalJob final : private job::Ranks, private ranks::Keeper::Listener {
 public:
  // `on_ended` is called when the job's last process here has gone.
  LocalJob(os::Loop& loop, os::Signals& signals, const Shared<plan::JobSpec>& spec, plan::HostFacts host,
           job::HostJob::Report report, os::Task on_ended);

  job::HostJob& logic() { return logic_; }

 private:
  Result<> prepare(wire::Findings& findings) override;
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

  void rank_started(Rank rank, int pid, ranks::Keeper::RankStreams streams) override;
  void rank_exited(const ranks::KeeperEvent& exit) override;
  void keeper_failed(std::optional<Rank> rank, const Error& error) override { logic_.failed(rank, error); }
  void keeper_warned(const Error& warning) override { logic_.warn(warning); }
  void strays_linger(wire::Lingering strays) override;
  void keeper_finished(std::vector<wire::Casualty> casualties) override;

  std::string evidence_for(const ranks::KeeperEvent& exit);

  os::Loop& loop_;
  os::Signals& signals_;
  Shared<plan::JobSpec> spec_;
  plan::HostFacts host_;
  os::Task on_ended_;
  job::HostJob logic_;
  inspect::RankInspector inspector_;
  inspect::SingletonDetector singleton_detector_;
  std::unique_ptr<inspect::ControlPort> control_port_;
  ranks::RankOutput output_;
  ranks::RankInput input_;
  std::optional<ranks::RankCommands> commands_;
  std::unique_ptr<ranks::WireUp> wire_up_;
  std::optional<inspect::SessionDeadlockDetector> session_detector_;
  std::unique_ptr<ranks::Keeper> keeper_;
  uint64_t earlier_memory_kills_ = 0;
  bool killing_ = false;
  std::string missing_pmix_;  // why ranks of Open MPI fail here, once that is known
};

}  // namespace rankrun::agent
