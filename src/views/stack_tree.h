// Merges every rank's stack into one tree, for rankctl stacks and for a job that times out. Calls that ranks
// share are shown once and the largest group comes first, so the odd rank stands out. Ranks without a stack
// are listed after it, with the reason.
#pragma once

#include <string>

#include "base/json.h"
#include "wire/diagnosis.h"

namespace rankrun::views {

// Unless `whole`, a stack runs from main to the MPI or SHMEM call, since ranks that wait in the same call are
// found at different places inside the library.
std::string stacks_text(const wire::JobView& job, bool whole);
Json stacks_json(const wire::JobView& job, bool whole);

}  // namespace rankrun::views
