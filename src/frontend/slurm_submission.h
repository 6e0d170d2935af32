// What Slurm's job_submit.lua is shown of the Slurm job that a launch runs in. submit() asks for it once, and
// only if a script has that function.
#pragma once

#include "base/environment.h"
#include "policy/lua.h"
#include "starters/slurm_record.h"

namespace rankrun::frontend {

// The fields of `job_desc` and of a partition, by Slurm's names. Those without a value are left out.
policy::LuaTable slurm_job_fields(const starters::SlurmRecord& job, const Environment& caller);
policy::LuaTable slurm_partition_fields(const starters::SlurmRecord& partition);

// Asks the controller, and gives the tables `job` and `partitions`. A batch job's text is a further request,
// so it is in `job` only `with_batch_script`.
Result<policy::LuaTable> describe_slurm_job(const Environment& caller, bool with_batch_script);

}  // namespace rankrun::frontend
