// Changes to a job's hosts, with all in its spec that follows from them.
#pragma once

#include "base/error.h"
#include "job/host_names.h"
#include "plan/job_spec.h"

namespace rankrun::job {

void set_layout(plan::JobSpec& spec, plan::Layout layout, const HostNames& names);

// The job without the ranks of `hosts`. The others are numbered again, and keep their programs and their
// CPUs.
Result<plan::JobSpec> without_hosts(plan::JobSpec spec, const IdSet& hosts, const HostNames& names);

}  // namespace rankrun::job
