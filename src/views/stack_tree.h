// Merges every rank's stack into one tree, for rankctl stacks and for a job that times out. Calls that ranks
// share are shown once and the largest group comes first, so the odd rank stands out. Ranks without a stack
// are listed after it, with the reason.
#pragma once

#include <span>
#include <string>

#include "base/json.h"
#include "wire/diagnosis.h"

namespace rankrun::views {

// Unless `whole`, a stack runs from main to the MPI or SHMEM call, since ranks that wait in the same call are
// found at different places inside the library.
// `earlier` are other samples of the same job, against which ranks are said to have moved or not.
std::string stacks_text(const wire::JobView& job, bool whole, std::span<const wire::JobView> earlier = {});
Json stacks_json(const wire::JobView& job, bool whole, std::span<const wire::JobView> earlier = {});

// The stack of a process that has died, a line for each frame. Empty if it has only returned from main.
std::string backtrace_text(std::vector<Frame> stack, bool has_exited);

}  // namespace rankrun::views
