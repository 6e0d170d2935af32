// Which nodes a Slurm job has, and how its tasks lie on them.
//
// read_slurm_allocation() takes them from the job's variables. consult_slurm() then corrects that by the
// controller's record. slurm.cc makes the agents' steps from the result.
#pragma once

#include <string>
#include <vector>

#include "starters/starter.h"

namespace rankrun::starters {

Result<Allocation> read_slurm_allocation(const LaunchContext& context);

// Drops the nodes that the job has lost, and notes how a step must ask for its GPUs.
// If the controller does not answer it changes nothing, and srun is left to tell why.
void consult_slurm(const LaunchContext& context, Allocation& allocation);

// The nodes of each component of a heterogeneous job. A plain job has one.
Result<std::vector<std::vector<std::string>>> slurm_nodes_by_component(const LaunchContext& context);

}  // namespace rankrun::starters
