// Every rank's stack merged into one tree, in which the odd rank stands out.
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
