// How many ranks go to each host.
#pragma once

#include <optional>
#include <vector>

#include "base/error.h"
#include "plan/hosts.h"
#include "plan/layout.h"

namespace rankrun::plan {

struct RankRequest {
  std::optional<uint32_t> total;     // -n
  std::optional<uint32_t> per_host;  // --ppn
  std::vector<std::string> order;    // a host for each rank; used if it is long enough
};

struct Placement {
  std::vector<Host> hosts;  // only those that run ranks
  Layout layout;
};

// Fills the hosts' slots in order, with consecutive ranks on each. Ranks beyond the slots are spread in
// proportion to them.
Result<Placement> place(std::vector<Host> hosts, const RankRequest& request);

}  // namespace rankrun::plan
