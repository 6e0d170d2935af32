// The SLURM_* variables that ranks get in a Slurm allocation. rank_environment.cc applies them.
#pragma once

#include "plan/rank_environment.h"

namespace rankrun::plan {

// The SLURM_STEP_ID of the shell that salloc starts on a node.
inline constexpr std::string_view kSlurmInteractiveStep = "4294967290";

// Slurm's variables describe the agents' step, with one task on each node. These make them describe the job.
void describe_job_as_slurm_step(Environment& environment, const JobSpec& spec, HostId host);
void describe_rank_as_slurm_task(Environment& environment, const RankPlace& place);

}  // namespace rankrun::plan
