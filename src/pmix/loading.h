#pragma once

#include "base/environment.h"
#include "os/shared_library.h"

namespace rankrun::pmix {

// The libpmix that RANKRUN_PMIX_LIBRARY names, for `caller` or else for this process; or the system's.
Result<os::SharedLibrary> load_libpmix(const Environment& caller = {});

}  // namespace rankrun::pmix
