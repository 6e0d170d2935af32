#pragma once

#include <string>
#include <vector>

#include "plan/policy_input.h"

namespace rankrun::cli {

struct PolicyRequest {
  std::vector<std::string> explained;  // --explain
  plan::PolicyInput input;
};

}  // namespace rankrun::cli
