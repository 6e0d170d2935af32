// The output of --dry-run: the plan, with each host's binding, as text or JSON.
#pragma once

#include <map>
#include <string>

#include "frontend/launch_plan.h"

namespace rankrun::frontend {

// What --dry-run prints, from what each host found.
std::string dry_run_text(const cli::Request& request, const LaunchPlan& launch,
                         const std::map<HostId, wire::Findings>& findings);

}  // namespace rankrun::frontend
