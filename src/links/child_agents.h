// Starts a node's child agents and holds their links.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "job/starter_talk.h"
#include "job/tree_node.h"
#include "links/agent_listener.h"
#include "links/collective_start.h"
#include "links/link.h"
#include "links/starter_process.h"

namespace rankrun::links {

struct TreeSetup {
  plan::TreeSettings settings;
  std::string key;
  std::vector<plan::AgentTarget> below;
  bool is_root = false;
  Environment starter_environment;
  std::function<void(const std::string&)> log;  // for -v; may be empty
};

class ChildAgents {
 public:
  // `on_change` follows each thing that is told to `node`, and each end of a starter.
  ChildAgents(os::Loop& loop, os::Signals& signals, TreeSetup setup, job::TreeNode& node, os::Task on_change);
  ~ChildAgents();

  bool covers(HostId host) const { return targets_.contains(host); }
  void start(const IdSet& hosts);
  void send(HostId child, const wire::Envelope& envelope);
  void drop(HostId child);
  // At the root of a collective start: sends a waiting agent on to its parent.
  void redirect(const wire::Redirect& redirect) { collective_.redirect(redirect); }
  // No more agents are expected: the port closes, and the ticket file goes.
  void stop_receiving();

  std::vector<wire::StartFailed> stalled();
  bool has_processes() const { return collective_.has_processes(); }
  void kill_processes() { collective_.kill_processes(); }

 private:
  struct Child {
    IdSet hosts;
    std::unique_ptr<StarterProcess> starter;
    std::unique_ptr<Link> link;
    bool is_linked = false;                 // it has said hello
    std::optional<std::string> link_ended;  // why; its starter gets a moment to say more
    bool has_failed = false;
    std::unique_ptr<os::Timer> timer;
    job::BackOff back_off;
    std::unique_ptr<os::Timer> retry;  // once sshd has turned it away
    std::string refusal;               // what ssh said the last time
  };

  Result<> try_start(HostId id, Child& child);
  Result<> start_collectively(HostId id);
  Result<> open_listener();
  Result<> write_ticket_files();
  std::string shared_ticket() const;
  Link::Events events_for(HostId id);

  void on_greeted(HostId id);
  void on_arrival(const std::string& name, std::unique_ptr<Link> link);
  void welcome(HostId id);
  void on_starter_exit(HostId id);
  bool try_again_later(HostId id, Child& child);
  wire::StartFailed stall_of(Child& child);
  void on_collective_news();
  void on_timer(HostId id);
  void not_started(HostId id, const Error& error);
  wire::StartFailed failure_of(Child& child, Error error);
  void tell(std::function<void()> news);

  os::Loop& loop_;
  os::Signals& signals_;
  TreeSetup setup_;
  job::TreeNode& node_;
  os::Task on_change_;
  std::map<HostId, const plan::AgentTarget*> targets_;
  std::map<std::string_view, HostId> ids_;
  std::map<HostId, Child> children_;
  std::unique_ptr<AgentListener> listener_;
  std::vector<std::string> ticket_files_;
  CollectiveStart collective_;  // idle except at the root
};

}  // namespace rankrun::links
