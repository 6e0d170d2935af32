// Platforms that run one command on every host, and tell each its place in variables: Kubeflow Trainer,
// SkyPilot, SageMaker, and Kubernetes' indexed Jobs, of which a JobSet is made.
#pragma once

#include <functional>

#include "base/environment.h"
#include "base/error.h"
#include "plan/join_settings.h"

namespace rankrun::starters {

// Each is asked only on the platform that needs it.
struct PlatformFacts {
  std::function<std::string()> full_host_name;    // with its domain, if it has one
  std::function<std::string()> sagemaker_config;  // resourceconfig.json, or nothing
};

// Fills in what the command line has left out.
Result<plan::JoinSettings> complete_join(plan::JoinSettings given, const Environment& environment,
                                         const PlatformFacts& facts);

}  // namespace rankrun::starters
