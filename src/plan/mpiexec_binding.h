// Gives the ranks of a host the CPUs that Hydra, Intel MPI or PALS would (docs/mpiexec.md).
// assign_resources() calls it where the request has such a rule. Ranks share CPUs when there are too few.
#pragma once

#include <vector>

#include "base/error.h"
#include "base/hardware.h"
#include "plan/mpiexec_binding_request.h"

namespace rankrun::plan {

// A set for each rank, within `granted`. An empty one leaves the rank unbound.
Result<std::vector<IdSet>> mpiexec_cpus(const MpiexecBinding& request, const Hardware& hardware,
                                        const IdSet& granted, size_t rank_count);

// The same for one rule each.
Result<std::vector<IdSet>> cpus_by_groups(const GroupBinding& request, const Hardware& hardware,
                                          const IdSet& granted, size_t rank_count);
Result<std::vector<IdSet>> cpus_by_domains(const DomainBinding& asked, const Hardware& hardware,
                                           const IdSet& granted, size_t rank_count);

}  // namespace rankrun::plan
