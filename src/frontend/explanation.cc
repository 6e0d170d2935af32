#include "frontend/explanation.h"

namespace rankrun::frontend {

std::string explanation_text(const cli::Request& /*request*/, const LaunchPlan& /*launch*/,
                             const std::map<HostId, wire::Findings>& /*findings*/) {
  return {};
}

}  // namespace rankrun::frontend
