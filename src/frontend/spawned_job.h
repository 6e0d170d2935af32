// What a spawned job takes from its parent, and what from the call that spawns it (docs/dynamic.md).
#pragma once

#include "plan/calls.h"

namespace rankrun::frontend {

// The job that `call` asks for, with no layout yet. `number` makes its id.
Result<plan::JobSpec> spawned_job(const plan::JobSpec& parent, const plan::Call& call, uint32_t number);

}  // namespace rankrun::frontend
