// Holds the links to a node's child agents. How those agents are obtained is left to an AgentSource.
//
// The job::TreeNode calls start(), send() and drop(). It is told child_linked() or child_not_started() for
// each start, then gets the child's messages, and child_gone() if the link ends. No call reaches the node
// from inside one that the node made.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "job/tree_node.h"
#include "links/agent_source.h"
#include "links/direct_link.h"

namespace rankrun::links {

class ChildAgents {
 public:
  // `on_change` follows each thing that is told to `node`, and each end of a starter.
  ChildAgents(os::Loop& loop, os::Signals& signals, TreeSetup setup, job::TreeNode& node, os::Task on_change);
  ~ChildAgents() { stop_receiving(); }

  bool covers(HostId host) const { return source_->covers(host); }
  // The first of `hosts` becomes a child, and takes charge of the others.
  void start(const IdSet& hosts);
  void send(HostId child, const wire::Envelope& envelope);
  void drop(HostId child);
  // As job::Links::is_reachable().
  bool is_reachable(HostId child);
  // The starts that have neither succeeded nor failed, each with how far it has got.
  std::vector<wire::StartFailed> stalled();

  // As in AgentSource.
  void redirect(const wire::Redirect& redirect) { source_->redirect(redirect); }
  void stop_receiving() { source_->stop_receiving(); }
  bool has_processes() const { return source_->has_processes(); }
  void kill_processes() { source_->kill_processes(); }

 private:
  struct Child {
    IdSet hosts;
    std::unique_ptr<Link> link;               // null until its agent has arrived
    std::unique_ptr<DirectPort> direct_port;  // once the link has been busy
    std::optional<std::string> link_ended;    // why
    Instant latest_arrival{};
    bool is_on_command = false;        // the link is the streams of the starter's command
    bool has_failed = false;           // to start
    std::unique_ptr<os::Timer> timer;  // for its arrival, and later for its command's last words
  };

  AgentSource::Events source_events();
  Child* find(HostId id);
  void welcome(HostId id, std::unique_ptr<Link> link);
  void on_message(HostId id, wire::Envelope envelope);
  void on_link_ended(HostId id, const std::string& reason);
  void on_timer(HostId id);
  void report_not_started(HostId id, const Error& error);
  void report_if_gone(HostId id);
  wire::StartFailed failure_of(const Child& child, Error error);
  void tell(os::Task news);

  os::Loop& loop_;
  job::TreeNode& node_;
  os::Task on_change_;
  std::unique_ptr<AgentSource> source_;
  std::map<HostId, Child> children_;
};

}  // namespace rankrun::links
