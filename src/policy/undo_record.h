// The Slurm plugin leaves a task a record of what it changed. A rankrun or srun inside that task takes the
// changes back before it applies the rules itself, so none is applied twice.
#pragma once

#include "base/environment.h"

namespace rankrun::policy {

inline constexpr std::string_view kUndoVariable = "RANKRUN_POLICY_UNDO";

// Sets kUndoVariable in `after` to how it differs from `before`. What does not fit in a variable is left out.
void add_undo_record(Environment& after, const Environment& before);
// Restores each recorded variable that still has the value that the rules gave it, and drops the record.
void undo_recorded_changes(Environment& environment);

}  // namespace rankrun::policy
