// Gives each rank of a host its CPUs, memory nodes and GPUs (docs/placement.md).
#pragma once

#include <vector>

#include "base/error.h"
#include "plan/binding_request.h"
#include "plan/gpus.h"

namespace rankrun::plan {

// The parts of `granted` that lie in each unit of a level, without the empty ones. A level that the hardware
// lacks is stood in for by the sockets, or by the cores if it is a small cache.
std::vector<IdSet> units_within(const Hardware& hardware, Level level, const IdSet& granted);

// The resources of each of `ranks`, in order. None gets a CPU outside `granted`.
Result<std::vector<RankResources>> assign_resources(const BindingRequest& request, const Hardware& hardware,
                                                    const IdSet& granted, const GpuList& gpus,
                                                    const IdSet& ranks);

}  // namespace rankrun::plan
