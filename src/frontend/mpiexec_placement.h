// The part of place_ranks() for a request that has mpiexec's RoundRules. It works out one round of turns
// (plan/host_rounds.h) from the user's list or the allocation, and from that the job's size and universe.
#pragma once

#include "frontend/rank_placement.h"

namespace rankrun::frontend {

// Fills in `ranks`, and may change the slots of the inventory's hosts. The result is
// JobSpec::stated_universe.
Result<std::optional<int32_t>> follow_rounds(const cli::Request& request, const HostLists& lists,
                                             plan::Inventory& inventory, plan::RankRequest& ranks);

}  // namespace rankrun::frontend
