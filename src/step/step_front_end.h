// The front end of a step that Slurm's own srun makes. It is a child of that srun, and ends with it.
//
// First it gathers the step's nodes: each dials in, reports its ranks and gets the policy. Once all are ready
// the layout is known, and an ordinary frontend::Launch takes over their links. Every node is linked straight
// to the front end, because an agent ends with its node's tasks and so cannot relay for others.
#pragma once

#include <string>

#include "cli/request.h"

namespace rankrun::step {

// Forks it. Gives the ticket with which nodes reach it.
Result<std::string> start_front_end(const cli::Request& request, const Environment& caller,
                                    plan::StepKind kind);

}  // namespace rankrun::step
