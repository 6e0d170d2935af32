// One node of the tree of agents, in a real process. The front end holds the root, and each other host runs
// one.
//
// It joins job::TreeNode, which decides where each message goes, to the links to its children and to a
// LocalJob for each job that has ranks here. Its owner holds the link to the parent: it calls start(), passes
// in what the parent sends, and hears through `Parent`. A Shutdown or parent_gone() ends every job, and
// `finished` follows.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>

#include "agent/local_job.h"
#include "job/tree_node.h"
#include "links/child_agents.h"

namespace rankrun::agent {

class Agent final : private job::Links {
 public:
  struct Parent {
    std::function<void(wire::Envelope)> send;
    os::Task is_silent;  // called at each tick while it is; may be empty at the root
    os::Task finished;   // shut down, with nothing left running
    std::function<bool(Duration patience)> is_reachable;  // as in job::Links; may be empty at the root
    bool is_front_end = false;
  };

  // `host` is none for a front end that runs no ranks.
  Agent(os::Loop& loop, os::Signals& signals, links::TreeSetup setup, std::optional<plan::HostFacts> host,
        Parent parent);

  // Before start(), in the agent of an srun step: these tasks are the ranks of the step's job.
  void serve_step(ranks::StepTasks& tasks) { step_ = &tasks; }
  void start();
  void from_parent(wire::Envelope envelope);
  void heard_from_parent() { node_.heard_from(job::kParentLink); }
  void parent_gone();
  // Fails the jobs here with `error`. Returns whether there were any.
  bool fail_jobs(const Error& error);

  void signal_jobs(int number);
  // Sends news up for each job that has ranks here.
  void report_for_jobs(const wire::Message& message);

  // At the root: starts agents on more hosts, or takes on this one, for a spawn or a restart.
  void extend(links::TreeSetup setup, std::optional<plan::HostFacts> host);
  std::vector<wire::StartFailed> stalled() { return batches_.back().stalled(); }

 private:
  void send(job::LinkId link, wire::Envelope envelope) override;
  void start_child(const IdSet& hosts) override { batch_of(hosts.first()).start(hosts); }
  void drop_child(job::LinkId link) override { batch_of(link).drop(link); }
  void start_report_timer() override { report_timer_.start(job::kTimeToMergeReports); }
  bool is_reachable(job::LinkId link) override;
  void restart_ticker() override;

  links::ChildAgents& batch_of(HostId host);

  void to_local_job(const wire::Envelope& envelope);
  void start_ticker();
  void tick();
  void renew_leases();
  void review();

  os::Loop& loop_;
  os::Signals& signals_;
  std::optional<plan::HostFacts> host_;
  Parent parent_;
  bool is_root_;
  ranks::StepTasks* step_ = nullptr;
  job::TreeNode node_;
  std::list<links::ChildAgents> batches_;  // one for each time that agents were started
  pmix::Servers pmix_servers_;
  std::map<wire::JobKey, std::unique_ptr<LocalJob>> jobs_;
  os::Timer ticker_;
  os::Timer report_timer_;
  os::Timer shutdown_timer_;
  std::chrono::microseconds ticker_started_at_{};  // on a clock that goes on while this process is stopped
  bool finished_ = false;
};

}  // namespace rankrun::agent
