// The TCP port where agents dial back. An AgentSource opens it, and puts its addresses() in the agents'
// tickets. A connection is handed to `on_arrival` once it has proved the key and said hello. Any other is
// dropped, and disturbs nothing.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "links/link.h"
#include "plan/tree_settings.h"

namespace rankrun::links {

class AgentListener {
 public:
  using Arrival = std::function<void(const std::string& name, std::unique_ptr<Link>)>;

  // `expected` is how many agents may dial at once.
  static Result<std::unique_ptr<AgentListener>> open(os::Loop& loop, const plan::TreeSettings& settings,
                                                     std::string key, size_t expected, Arrival on_arrival);
  AgentListener(os::Loop& loop, os::Fd listener, std::vector<std::string> addresses, std::string key,
                size_t expected, Arrival on_arrival);

  // All that an agent might reach it by. Only trying them tells which do.
  const std::vector<std::string>& addresses() const { return addresses_; }

  size_t dropped_count() const { return dropped_count_; }

 private:
  void admit();
  std::unique_ptr<Link> take(uint64_t number);

  os::Loop& loop_;
  std::vector<std::string> addresses_;
  std::string key_;
  size_t max_strangers_;
  Arrival on_arrival_;
  os::Watch listener_;
  std::map<uint64_t, std::unique_ptr<Link>> strangers_;  // not yet proven, by order of arrival
  uint64_t last_number_ = 0;
  size_t dropped_count_ = 0;  // of those that closed their connections
};

}  // namespace rankrun::links
