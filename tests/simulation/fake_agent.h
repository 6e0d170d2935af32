// A real TreeNode on fake links. It stands for agent::Agent and agent::Children, and follows their order.
#pragma once

#include "simulation/fake_ranks.h"

namespace rankrun::simulation {

class FakeAgent;
using Agents = std::vector<std::unique_ptr<FakeAgent>>;  // by host; null until it is started

class FakeAgent final : private job::Links {
 public:
  struct FrontEnd {
    std::function<void(wire::Envelope)> receive;
    Task finished;
  };

  // Only the root has a `front_end`.
  FakeAgent(World& world, Agents& agents, std::optional<HostId> host, IdSet below, FrontEnd front_end);

  void start();
  // At the root: starts a new agent on each.
  void start_again(const IdSet& hosts) { node_.grow(std::nullopt, hosts, kMaxHosts); }
  void from_parent(wire::Envelope envelope);
  std::vector<wire::StartFailed> stalled() const;

  const Process& process() const { return process_; }
  // Its links carry nothing more, and nobody is told.
  void cut() { is_cut_ = true; }
  // Its links close.
  void die();

 private:
  using Work = std::chrono::microseconds;
  // One direction of a link. It keeps the order of what is sent.
  struct Pipe {
    FakeAgent* peer = nullptr;
    Instant last_arrival{};
  };
  struct Child {
    IdSet hosts;
    Pipe pipe;
  };

  void send(job::LinkId link, wire::Envelope envelope) override;
  void start_child(const IdSet& hosts) override;
  void drop_child(job::LinkId link) override;
  void start_report_timer() override { report_timer_.start(job::kTimeToMergeReports); }
  void restart_ticker() override {
    if (ticker_.is_running()) ticker_.start(node_.tick_interval());
  }

  void link_child(HostId id);
  // `work` is what the message takes at each end.
  void transmit(Pipe& pipe, Task arrival, Work work = {});
  // Returns the work that it takes.
  Work count(const Pipe& pipe, const wire::Envelope& envelope);
  // Returns when it is done, after all that this agent has taken on before.
  Instant take_on(Work work);
  void close_parent();
  void parent_gone();
  void from_below(job::LinkId link, wire::Envelope envelope);
  void to_local_job(const wire::Envelope& envelope);
  void tick();
  void review();
  void defer(Task task) { world_.after(Duration(0), process_, std::move(task)); }

  World& world_;
  Agents& agents_;
  std::optional<HostId> host_;
  FrontEnd front_end_;
  Process process_;
  job::TreeNode node_;
  Pipe parent_;
  std::map<HostId, Child> children_;
  Agents replaced_;                                          // whose tasks may still be due
  std::map<wire::JobKey, std::unique_ptr<FakeRanks>> jobs_;  // kept to the end, as their tasks are
  Timer ticker_;
  Timer report_timer_;
  Timer shutdown_timer_;
  size_t most_children_ = 0;
  int64_t queued_output_ = 0;
  std::chrono::microseconds busy_until_{};
  bool is_cut_ = false;
  bool finished_ = false;
};

}  // namespace rankrun::simulation
