// Agents that this process starts. Hosts that the first job does not use get theirs only if a spawn needs
// them.
#pragma once

#include <deque>
#include <map>
#include <memory>

#include "agent/agent.h"
#include "frontend/launch_plan.h"
#include "frontend/tree.h"
#include "job/machine_roll.h"
#include "job/slot_book.h"
#include "job/tree_start.h"

namespace rankrun::frontend {

// A plan for one rank in every slot of `hosts`, which are reached as `request` says.
Result<LaunchPlan> plan_for_all_slots(const cli::Request& request, std::vector<cli::HostSource> hosts,
                                      const Environment& caller);

class OwnTree final : public Tree, private job::LaunchEffects {
 public:
  OwnTree(os::Loop& loop, os::Signals& signals, const cli::Request& request, const LaunchPlan& plan);

  const job::HostNames& names() const override { return names_; }
  void place_first(wire::JobKey key, Shared<plan::JobSpec> spec, Events events, Placed done) override;
  void place_spawned(wire::JobKey key, plan::JobSpec spec, const std::vector<std::string>& hosts,
                     Placed done) override;
  void cancel(const job::Cause& cause) override;
  void send(wire::Envelope envelope) override;
  void shut_down() override { send({wire::kTree, wire::Shutdown{}}); }

 private:
  struct Placing {
    Shared<plan::JobSpec> spec;
    Placed done;
    wire::JobKey key = wire::kTree;  // these two for a spawn
    std::vector<std::string> hosts;
  };

  Result<> before_start() override { return {}; }
  void say(const Error& note) override;
  void waiting(const std::string& text) override { events_.waiting(text); }

  void receive(wire::Envelope envelope);
  Result<> open_slot_book();
  Result<job::SlotBook::Shares> find_room(wire::JobKey key, const plan::JobSpec& spec,
                                          const std::vector<std::string>& hosts);
  Result<> start_more_agents(const IdSet& hosts);
  void await(const IdSet& hosts);
  void proceed();
  Result<> settle_machines();
  Result<> place_in_slots(Placing& placing, plan::JobSpec spec);
  Result<> leave_aliases(Placing& placing);
  Result<bool> start_agents_for(Placing& placing);
  void refuse_first(const job::Cause& cause);

  os::Loop& loop_;
  const cli::Request& request_;
  job::HostNames names_;
  Events events_;
  agent::Agent agent_;
  std::optional<Shared<plan::JobSpec>> first_spec_;
  plan::StartMethod method_;  // that started the latest agents
  std::optional<HostId> own_host_;
  bool is_own_host_on_roll_ = false;
  job::MachineRoll machines_;
  IdSet up_;
  IdSet unusable_;
  std::deque<Placing> placing_;
  std::unique_ptr<job::TreeStart> start_;
  std::optional<job::Cause> start_cause_;
  os::Timer timer_;

  // From the first spawn on.
  std::optional<job::SlotBook> book_;
  std::map<HostId, std::string> users_;
  std::map<wire::JobKey, job::SlotBook::Shares> shares_;
};

}  // namespace rankrun::frontend
