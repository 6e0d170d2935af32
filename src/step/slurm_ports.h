// Many sites let nodes reach a login host only on the ports of Slurm's SrunPortRange.
#pragma once

#include "base/environment.h"
#include "plan/tree_settings.h"

namespace rankrun::step {

// From this host's slurm.conf. Any port, if that gives none or cannot be read.
plan::PortRange ports_of_srun(const Environment& caller);

}  // namespace rankrun::step
