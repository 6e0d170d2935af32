// The AgentSource for a command that starts the agents of many hosts at once, as srun does.
//
// Only the front end runs the command, so every agent first dials the front end and is parked there. When the
// front end requests a host, it takes that parked link. When an agent requests one, it opens a port of its
// own and sends a wire::Redirect up the tree, with which the front end sends the parked agent on to that
// port.
#pragma once

#include <map>

#include "job/starter_talk.h"
#include "links/agent_source.h"

namespace rankrun::links {

class CollectiveSource final : public AgentSource {
 public:
  CollectiveSource(os::Loop& loop, os::Signals& signals, TreeSetup setup, Events events)
      : AgentSource(loop, signals, std::move(setup), std::move(events)),
        last_words_(loop, [this] { report_failures(true); }) {}

  void request(const IdSet& hosts) override;
  void forget(HostId host) override;
  void stop_receiving() override;
  CommandReport report_on(HostId host) override;
  Error explain_delay(HostId host) override;

  std::optional<wire::StartFailed> pending() const override;
  void redirect(const wire::Redirect& redirect) override;
  bool has_processes() const override;
  void kill_processes() override;

 private:
  // One run of the command, for the hosts that share a handle.
  struct Run {
    std::unique_ptr<StarterProcess> command;  // null once it has been killed
    job::StepProgress progress;

    bool has_ended() const { return !command || command->wait_status(); }
  };

  Result<> try_request(const IdSet& hosts);
  Result<> run_command_for(const plan::AgentTarget& target);
  const Run* run_of(HostId host) const;
  bool read_complaint(const std::string& handle, std::string_view line);

  // Why `host` will have no agent, if that is known.
  std::optional<Error> failure_of(HostId host) const;
  void on_news();
  void report_failures(bool has_waited);

  void on_dialled(HostId host, std::unique_ptr<Link> link) override;
  void hand_over(HostId host, std::unique_ptr<Link> link);
  void park(HostId host, std::unique_ptr<Link> link);
  // Null if that agent is not parked.
  std::unique_ptr<Link> unpark(HostId host);

  IdSet awaited_;
  IdSet arrived_;
  os::Timer last_words_;

  // At the front end.
  std::map<std::string, Run> runs_;  // by handle
  std::map<HostId, std::unique_ptr<Link>> parked_;
  std::map<HostId, wire::Redirect> early_redirects_;  // for agents that have not dialled yet
};

}  // namespace rankrun::links
