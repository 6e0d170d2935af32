// Gives a host's ranks the CPUs that Open MPI 4 or 5 would. assign_resources() calls it on each host, for a
// request that has an OpenMpiBinding.
//
// Each process is first mapped to a unit, such as a socket, and is then bound to free CPUs there. Last, the
// host's ranks take those places in the order of --rank-by.
#pragma once

#include <vector>

#include "base/error.h"
#include "plan/binding_request.h"

namespace rankrun::plan::open_mpi {

// The CPUs of each of `ranks`, in order and within `granted`. An empty set leaves a rank unbound.
Result<std::vector<IdSet>> bind_ranks(const BindingRequest& request, const Hardware& hardware,
                                      const IdSet& granted, const IdSet& ranks);

}  // namespace rankrun::plan::open_mpi
