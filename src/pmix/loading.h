// Which libpmix is used. Loading one can block or crash, so an agent or a front end never does it.
#pragma once

#include "base/environment.h"
#include "os/shared_library.h"

namespace rankrun::pmix {

// The libpmix that RANKRUN_PMIX_LIBRARY names, for `caller` or else for this process; or the system's.
Result<os::SharedLibrary> load_libpmix(const Environment& caller = {});

// Makes a process that has `environment` load the library that `caller` has chosen, if it has.
void pass_on_choice_of_library(const Environment& caller, Environment& environment);

}  // namespace rankrun::pmix
