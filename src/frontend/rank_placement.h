// Gives each rank of a launch's first job a host. It turns the command line into a plan::RankRequest,
// counting this machine's cores where a dialect places by them, and leaves the rest to the pure
// plan::place_job().
#pragma once

#include "cli/request.h"
#include "frontend/host_inventory.h"

namespace rankrun::frontend {

struct PlacedRanks {
  plan::PlacedJob job;
  std::optional<int32_t> stated_universe;  // see plan::JobSpec
};

// How many units of a level this machine has, or has among the CPUs that this process may use.
Result<uint32_t> count_own_units(plan::Level level, bool only_usable);

Result<PlacedRanks> place_ranks(const cli::Request& request, const HostLists& lists,
                                plan::Inventory inventory);

}  // namespace rankrun::frontend
