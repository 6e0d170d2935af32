// How many CPUs a PBS job holds on each host. No variable tells: NCPUS is a rank's threads if the job gave
// ompthreads, and a host may have several chunks. So the server is asked, with qstat.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "starters/starter.h"

namespace rankrun::starters {

// By host, from what "qstat -f" prints about one job. Empty if that cannot be read.
std::map<std::string, uint32_t> pbs_cpu_counts(std::string_view status);

// Fills in Allocation::cpu_counts, if the context wants them and the server answers.
void consult_pbs(const LaunchContext& context, Allocation& allocation);

}  // namespace rankrun::starters
