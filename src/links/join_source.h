// Obtains agents from the JoinDesk. No command is run: a host comes by itself, or is waited for.
#pragma once

#include <map>

#include "links/agent_source.h"
#include "links/join_desk.h"

namespace rankrun::links {

class JoinSource final : public AgentSource {
 public:
  JoinSource(os::Loop& loop, os::Signals& signals, TreeSetup setup, Events events)
      : AgentSource(loop, signals, std::move(setup), std::move(events)) {}

  void request(const IdSet& hosts) override;
  void forget(HostId host) override;
  void stop_receiving() override {}
  CommandReport report_on(HostId /*host*/) override { return {}; }
  Error explain_delay(HostId host) override;

 private:
  void on_dialled(HostId /*host*/, std::unique_ptr<Link> /*link*/) override {}  // the port is the desk's
  void hand_over(uint32_t index);

  std::map<uint32_t, HostId> awaited_;  // by index
};

}  // namespace rankrun::links
