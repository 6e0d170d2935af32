// Keeps two sweeps out of one folder, yet lets one follow another that is ending.
//
// A scheduler can start the next batch job while the last one's sweep is still storing its results. So there
// are two locks on results.jsonl: one for as long as a sweep has the file, and one until it begins to end.
#pragma once

#include <string>

#include "base/error.h"
#include "os/fd.h"

namespace rankrun::sweep {

// Waits for a sweep that is ending, and fails for one that is not. `folder` is for messages.
Result<> lock_folder(const os::Fd& results, const std::string& folder);
void let_others_wait(const os::Fd& results);

}  // namespace rankrun::sweep
