// When and where a failed job is started again (docs/resilience.md). job::Attempts applies these.
#pragma once

#include <cstdint>
#include <optional>

#include "base/id_set.h"
#include "base/text.h"

namespace rankrun::plan {

// --lost-timeout, for a job that outlives a host.
inline constexpr Duration kUsualStrictTimeout = std::chrono::seconds(10);

struct RestartRules {
  uint32_t restarts = 0;
  uint32_t spares = 0;
  std::optional<uint32_t> least_hosts;  // none: the job may not shrink
  IdSet final_statuses;                 // after which it is not restarted
  bool hosts_can_return = false;        // a lost one is waited for, if there is no spare
  bool is_placed_afresh = false;        // a pool finds hosts for each attempt, so none need be replaced
};

}  // namespace rankrun::plan
