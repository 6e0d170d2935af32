// PMIx_Log, by which Open MPI 5 hands its error and help messages to the launcher.
#pragma once

#include "os/shared_library.h"
#include "pmix/library.h"

namespace rankrun::pmix {

// Before libpmix starts: works round what this version does wrong with messages.
void prepare_for_logging(os::SharedLibrary& libpmix, const Version& version);

void add_log_upcall(Library& library, pmix_server_module_t& table);

}  // namespace rankrun::pmix
