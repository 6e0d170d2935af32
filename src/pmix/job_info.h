// What libpmix is told about a job, and passes on to its ranks: its size, its hosts and its programs.
#pragma once

#include <string>

#include "base/error.h"
#include "plan/job_spec.h"
#include "pmix/info_list.h"

namespace rankrun::pmix {

// The last three describe this host. `topology_xml` may be empty.
Result<InfoList> describe_job(const plan::JobSpec& spec, const std::string& directory, bool is_oversubscribed,
                              const std::string& topology_xml);

}  // namespace rankrun::pmix
