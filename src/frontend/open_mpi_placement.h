// Finds the hosts of an mpirun command line and places its ranks, where host_inventory.h and
// rank_placement.h do that for the other dialects. make_launch_plan() calls it for a request with Open MPI's
// rules. It reads the host files, and leaves the decisions to the pure plan::open_mpi::map_job().
#pragma once

#include "frontend/rank_placement.h"

namespace rankrun::frontend {

struct OpenMpiPlacement {
  ResolvedHosts hosts;
  plan::Layout layout;
  plan::BindingRequest binding;  // the request's, with what the mapping has settled
};

// `pool` and `notes` are as for resolve_hosts().
Result<OpenMpiPlacement> place_as_open_mpi(const cli::Request& request, const Environment& caller,
                                           const plan::Inventory* pool, std::vector<std::string>& notes);

}  // namespace rankrun::frontend
