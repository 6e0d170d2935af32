// The port of the first host, where the others join. It keeps each link until a JoinSource takes it, and
// stays open while the job runs: for a host that replaces a lost one, and to tell a second claimant why it is
// refused.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>

#include "job/join_roll.h"
#include "links/agent_listener.h"
#include "plan/join_settings.h"

namespace rankrun::links {

class JoinDesk {
 public:
  struct Events {
    std::function<void(uint32_t index)> joined;
    std::function<void(const Error&)> refused;  // once for each reason
  };

  static Result<std::shared_ptr<JoinDesk>> open(os::Loop& loop, const plan::JoinSettings& join,
                                                plan::TreeSettings settings, const std::string& key);
  JoinDesk(os::Loop& loop, const plan::JoinSettings& join);

  Events events;
  // By which the others reach this host.
  const std::string& address() const { return address_; }
  const job::JoinRoll& roll() const { return roll_; }
  // Connections that have ended without proving the key.
  size_t stranger_count() const { return listener_ ? listener_->dropped_count() : 0; }

  // Null if no such host is waiting.
  std::unique_ptr<Link> take(uint32_t index);
  // For a host that has been lost, or given up.
  void vacate(uint32_t index);
  // Tells those that are still waiting how the job has ended.
  void close(const Error& ending);

 private:
  void on_claim(const std::string& text, std::unique_ptr<Link> link);

  os::Loop& loop_;
  std::string address_;
  job::JoinRoll roll_;
  std::unique_ptr<AgentListener> listener_;
  std::map<uint32_t, std::unique_ptr<Link>> waiting_;
  std::set<std::string> told_refusals_;
};

}  // namespace rankrun::links
