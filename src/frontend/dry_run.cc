#include "frontend/dry_run.h"

namespace rankrun::frontend {

std::string dry_run_text(const cli::Request& /*request*/, const LaunchPlan& /*launch*/,
                         const std::map<HostId, wire::Findings>& /*findings*/) {
  return {};
}

}  // namespace rankrun::frontend
