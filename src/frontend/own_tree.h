// The Tree of a launch that starts its own agents, and of a pool. It holds the root agent and the inventory.
//
// A job waits in a queue until all its hosts have agents, and one job's agents are started at a time. Hosts
// that the first job does not use get theirs only if a spawn needs them. Once agents have said which machines
// they are on, the ranks of a host that is another's alias move to that other. From the first spawn on, a
// job::SlotBook knows which slots are free.
#pragma once

#include <deque>
#include <map>
#include <memory>

#include "agent/agent.h"
#include "frontend/launch_plan.h"
#include "frontend/spawn_retries.h"
#include "frontend/tree.h"
#include "job/machine_roll.h"
#include "job/slot_book.h"
#include "job/tree_start.h"

namespace rankrun::frontend {

class OwnTree final : public Tree, private job::LaunchEffects {
 public:
  OwnTree(os::Loop& loop, os::Signals& signals, const cli::Request& request, const TreePlan& plan);

  // For a pool, in place of place_first(): starts every agent of the plan. `done` gets the cause if that
  // fails.
  void start_all(Events events, std::function<void(std::optional<job::Cause>)> done);

  const job::HostNames& names() const override { return names_; }
  Result<> add_hosts(const std::vector<plan::Host>& hosts) override;
  void place_first(wire::JobKey key, Shared<plan::JobSpec> spec, Events events, Placed done) override;
  void place_spawned(wire::JobKey key, plan::JobSpec spec, const std::vector<std::string>& hosts,
                     Placed done) override;
  void place_again(wire::JobKey key, Shared<plan::JobSpec> spec, Placed done) override;
  void cancel(const job::Cause& cause) override;
  void send(wire::Envelope envelope) override;
  void shut_down(const wire::Verdict& verdict) override;

 private:
  struct QueuedJob {
    Shared<plan::JobSpec> spec;  // empty for start_all()
    IdSet hosts;                 // that must have agents
    Placed done;
    wire::JobKey key = wire::kTree;  // these two for a spawn
    std::vector<std::string> host_lists;
    bool is_restart = false;
  };

  void say(const Error& note) override;
  void waiting(const std::string& text) override { events_.waiting(text); }

  void receive(wire::Envelope envelope);

  // Starting agents.
  void start_first(QueuedJob job, Events events);
  links::TreeSetup with_callbacks(links::TreeSetup setup);
  void await(const IdSet& hosts);
  void proceed();
  void finish_start();
  Result<bool> start_agents_for(QueuedJob& job);
  Result<> start_more_agents(const IdSet& hosts, bool is_restart);
  void refuse_first(const job::Cause& cause);

  // Hosts that are one machine.
  Result<> settle_machines();
  Result<> leave_aliases(QueuedJob& job);

  // The slots of spawns.
  void open_slot_book();
  Result<job::SlotBook::Shares> take_slots(const QueuedJob& job, const plan::JobSpec& spec);
  void give_back_slots(wire::JobKey key);
  Result<> place_in_slots(QueuedJob& job, plan::JobSpec spec);

  os::Loop& loop_;
  const cli::Request& request_;
  ResolvedHosts hosts_;
  job::HostNames names_;
  Events events_;
  std::shared_ptr<links::JoinDesk> join_desk_;  // where the hosts come by themselves
  agent::Agent agent_;
  Shared<plan::JobSpec> first_spec_;
  plan::StartMethod method_;  // that started the latest agents
  std::optional<HostId> own_host_;
  bool is_own_host_on_roll_ = false;
  job::MachineRoll machines_;
  IdSet up_;
  IdSet on_roll_;
  IdSet unusable_;  // lost, misplaced, or never started
  std::deque<QueuedJob> queue_;
  std::unique_ptr<job::TreeStart> start_;  // while the agents of the queue's first job start
  std::optional<job::Cause> start_cause_;
  os::Timer timer_;
  SpawnRetries retries_{loop_};

  // From the first spawn on.
  std::optional<job::SlotBook> book_;
  std::map<wire::JobKey, job::SlotBook::Shares> shares_;
};

}  // namespace rankrun::frontend
