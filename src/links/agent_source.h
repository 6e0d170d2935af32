// Obtains the agents of a node's children: it runs the starter's command, and hands over a link to each agent
// once that has said hello. PerHostSource runs a command for each host, and CollectiveSource one for all.
//
// ChildAgents calls request() for each child. The source answers with Events::arrived or Events::failed,
// perhaps before request() returns. It goes on watching the child's command until forget() is called.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "links/agent_listener.h"
#include "links/link.h"
#include "links/starter_process.h"

namespace rankrun::links {

// After a link closes, or a task is said to have ended, the starter's command gets this long to say why.
inline constexpr Duration kTimeForLastWords{500};

class JoinDesk;

// What a node needs to start the hosts below it.
struct TreeSetup {
  plan::TreeSettings settings;
  std::string key;
  std::vector<plan::AgentTarget> below;
  bool is_root = false;
  Environment starter_environment;
  // These two may be empty.
  std::function<void(const std::string&)> log;  // for -v
  os::Task on_late_login;                       // a login that had to wait for its turn begins
  // Set where the agents are there already, and no command is run: it gives up a host's link.
  std::function<std::unique_ptr<Link>(HostId)> take_link;
  // Set where the hosts come by themselves. One that takes a lost host's place may have another name.
  std::shared_ptr<JoinDesk> join_desk;
  std::function<void(HostId, const std::string&)> on_renamed;
};

class AgentSource {
 public:
  // None of them may destroy the source, or call forget(), before it returns.
  struct Events {
    std::function<void(HostId, std::unique_ptr<Link>)> arrived;
    std::function<void(HostId, const Error&)> failed;  // the agent will not come; it may be said twice
    std::function<void(HostId)> command_ended;         // after its agent had arrived
    std::function<void(wire::Message)> pass_up;        // for the front end
    os::Task changed;                                  // has_processes() may have
  };

  // What is known about the command that was to start an agent.
  struct CommandReport {
    std::string text;           // empty if it was never run
    std::string said;           // its last lines
                                // These two only for a command that is for this host alone.
    bool may_say_more = false;  // it is still running
    std::optional<int> wait_status;
  };

  // Makes the kind that `setup.settings.method` calls for.
  static std::unique_ptr<AgentSource> make(os::Loop& loop, os::Signals& signals, TreeSetup setup,
                                           Events events);
  AgentSource(const AgentSource&) = delete;
  AgentSource& operator=(const AgentSource&) = delete;
  virtual ~AgentSource() = default;

  const TreeSetup& setup() const { return setup_; }
  const std::string& command_name() const { return setup_.settings.method.name; }
  bool covers(HostId host) const { return targets_.contains(host); }
  const plan::AgentTarget& target(HostId host) const { return *targets_.at(host); }

  // For -v.
  void log(const std::string& text) const;

  // Asks for the agent of the first of `hosts`. The others will be below that one.
  virtual void request(const IdSet& hosts) = 0;
  // Gives up on a host, whether or not its agent has arrived.
  virtual void forget(HostId host) = 0;
  // No more agents are expected: the port closes, and nothing is kept for them.
  virtual void stop_receiving() = 0;

  virtual CommandReport report_on(HostId host) = 0;
  // For a host whose agent has not arrived: how far the start has got.
  virtual Error explain_delay(HostId host) = 0;
  // For the same: whether the command has reached the host, and only the login is slow.
  virtual bool has_reached(HostId /*host*/) const { return false; }
  // For a host whose link is the command's streams: whether the command's own connection is sound.
  virtual bool is_connected(HostId /*host*/) const { return false; }

  // The rest matter only where one command starts many agents.

  // The hosts that a scheduler has yet to start, as a report that is_pending.
  virtual std::optional<wire::StartFailed> pending() const { return std::nullopt; }
  // Sends an agent that has dialled the front end on to its parent.
  virtual void redirect(const wire::Redirect& /*redirect*/) {}
  // Commands that outlast forget(), and should end before this process does.
  virtual bool has_processes() const { return false; }
  virtual void kill_processes() {}

 protected:
  AgentSource(os::Loop& loop, os::Signals& signals, TreeSetup setup, Events events);

  // An agent of one of `setup().below` has connected to the port, and said hello.
  virtual void on_dialled(HostId host, std::unique_ptr<Link> link) = 0;

  Result<> open_listener();  // unless it is open
  void close_listener() { loop_.dispose(std::move(listener_)); }
  std::vector<std::string> listener_addresses() const;  // none while it is closed
  // A ticket that names no host, for agents that learn their names in another way.
  std::string shared_ticket() const;

  os::Loop& loop_;
  os::Signals& signals_;
  TreeSetup setup_;
  Events events_;

 private:
  std::map<HostId, const plan::AgentTarget*> targets_;
  std::map<std::string_view, HostId> ids_;
  std::unique_ptr<AgentListener> listener_;
};

}  // namespace rankrun::links
