// rankrun under the name srun. Slurm's own srun makes the step, so placement, input, output, signals and the
// status are Slurm's. This process becomes that srun, after two preparations: it forks a front end
// (step_front_end.h), and puts rankrun before each program (task.h).
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/environment.h"
#include "base/error.h"

namespace rankrun::step {

// It returns without an error only if there is no step to make, and rankrun is to read the options itself.
Result<> become_srun(std::span<const std::string> arguments, const Environment& caller);

// rankrun under the name sbatch. It becomes Slurm's own, and only keeps a rank's wire-up out of the new job.
Error become_sbatch(std::vector<std::string> arguments, const Environment& caller);

}  // namespace rankrun::step
