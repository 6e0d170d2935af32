// Open MPI's defaults for mapping, ranking and binding, which depend on each other, on the number of ranks
// and on the version. map_job() in plan/open_mpi_mapping.h calls these in the order in which they stand here.
#pragma once

#include "plan/open_mpi_mapping.h"

namespace rankrun::plan::open_mpi {

// Version 4's choice of a unit depends on the number of ranks, and is left as MapRule::Kind::kDefault. Hosts
// are filled all the same.
MapRule mapping_of(const JobToMap& job);
// Never RankRule::Kind::kDefault, and it has a level.
RankRule ranking_of(const JobToMap& job, const MapRule& map);
// Whether a host gets no more processes than it has CPUs for.
bool is_limited_by_cpus(const JobToMap& job);
// None if ranks stay unbound.
std::optional<OpenMpiBinding> binding_of(const JobToMap& job, uint64_t rank_count, bool is_oversubscribed);

}  // namespace rankrun::plan::open_mpi
