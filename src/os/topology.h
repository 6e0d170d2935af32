// This host's hardware as hwloc describes it, for MPI libraries that would otherwise each discover it.
#pragma once

#include <string>

#include "base/error.h"

namespace rankrun::os {

// As XML. It loads hwloc, may hang, and frees nothing, so call it in a process that then exits.
Result<std::string> discover_topology();

}  // namespace rankrun::os
