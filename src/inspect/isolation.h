// Finds what containers hide from a host's ranks, by their namespaces. It reads only /proc, and never a
// container's files, whose server may be stopped with the rank.
#pragma once

#include <sys/types.h>

#include <span>
#include <vector>

#include "job/host_job.h"
#include "wire/isolation.h"

namespace rankrun::inspect {

// For each of these processes, of which each does the work of one rank on this host.
std::vector<wire::Isolation> isolation_of(std::span<const pid_t> pids);

// For a rank that has just failed. If it has gone, those of `local_ranks` that still run stand in for it.
wire::Isolation isolation_at_failure(const job::HostJob& job, const IdSet& local_ranks, Rank failed);

// Fills in the views of the ranks that run an MPI program in a container.
void note_isolation(std::span<wire::RankView> views);

}  // namespace rankrun::inspect
