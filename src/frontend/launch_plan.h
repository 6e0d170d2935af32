// From a request and this machine's state to everything that a launch needs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/request.h"
#include "job/host_names.h"
#include "links/child_agents.h"
#include "plan/rank_environment.h"

namespace rankrun::frontend {

// Names the socket of the pool that a launch runs in.
inline constexpr std::string_view kPoolVariable = "RANKRUN_POOL";

struct LaunchPlan {
  Shared<plan::JobSpec> spec;
  job::HostNames names;
  std::optional<plan::HostFacts> own_host;  // if ranks run under the front end itself
  links::TreeSetup tree;
};

// `notes` gets what -v shows, even when the plan fails.
Result<LaunchPlan> make_launch_plan(const cli::Request& request, const Environment& caller,
                                    std::vector<std::string>& notes);

}  // namespace rankrun::frontend
