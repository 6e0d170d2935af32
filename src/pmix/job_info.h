#pragma once

#include <string>

#include "base/error.h"
#include "plan/rank_environment.h"
#include "pmix/info_list.h"

namespace rankrun::pmix {

// What libpmix is told about a job, and passes on to its ranks.
Result<InfoList> describe_job(const plan::JobSpec& spec, const plan::HostFacts& host,
                              const std::string& directory);

}  // namespace rankrun::pmix
