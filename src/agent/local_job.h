// One job's processes on this host: joins the job's logic to the keeper, the pipes and the PMI servers.
#pragma once

#include <memory>
#include <optional>

#include "agent/control_port.h"
#include "agent/keeper.h"
#include "agent/rank_commands.h"
#include "agent/rank_input.h"
#include "agent/rank_output.h"
#include "agent/singleton_watch.h"
#include "agent/wire_up.h"
#include "job/host_job.h"

namespace rankrun::agent {

class LocalJob final : private job::Ranks, private Keeper::Listener {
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
  void wire_up(const wire::Message& message) override;

  void rank_started(Rank rank, int pid, Keeper::RankStreams streams) override;
  void rank_exited(const KeeperEvent& exit) override;
  void keeper_failed(std::optional<Rank> rank, const Error& error) override { logic_.failed(rank, error); }
  void keeper_warned(const Error& warning) override { logic_.warn(warning); }
  void strays_linger(wire::Lingering strays) override;
  void keeper_finished(std::vector<wire::Casualty> casualties) override;

  void signal_chosen(const wire::Signal& signal) const;
  std::string evidence_for(const KeeperEvent& exit);

  os::Loop& loop_;
  os::Signals& signals_;
  Shared<plan::JobSpec> spec_;
  plan::HostFacts host_;
  os::Task on_ended_;
  job::HostJob logic_;
  RankWatch watch_;
  SingletonWatch singleton_watch_;
  std::unique_ptr<ControlPort> control_port_;
  RankOutput output_;
  RankInput input_;
  std::optional<RankCommands> commands_;
  std::unique_ptr<WireUp> wire_up_;
  std::unique_ptr<Keeper> keeper_;
  uint64_t earlier_memory_kills_ = 0;
  bool killing_ = false;
  std::string missing_pmix_;  // why ranks of Open MPI fail here, once that is known
};

}  // namespace rankrun::agent
