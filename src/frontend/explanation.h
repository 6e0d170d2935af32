// The front end's part of --explain. Each host works out where its variables came from (policy/provenance.h).
#pragma once

#include <map>
#include <string>

#include "frontend/launch_plan.h"

namespace rankrun::frontend {

// What --explain prints, from what each host found.
std::string explanation_text(const cli::Request& request, const LaunchPlan& launch,
                             const std::map<HostId, wire::Findings>& findings);

}  // namespace rankrun::frontend
