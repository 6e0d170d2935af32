// PMIx_Query_info, by which a rank asks which jobs and process sets there are. A newer libpmix also turns
// PMIx_Resolve_nodes and PMIx_Resolve_peers into queries.
#pragma once

#include "pmix/library.h"

namespace rankrun::pmix {

void add_query_upcall(Library& library, pmix_server_module_t& table);

}  // namespace rankrun::pmix
