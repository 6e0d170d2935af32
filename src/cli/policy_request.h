// The part of a Request that policy_options() fill in.
#pragma once

#include <string>
#include <vector>

#include "plan/policy_input.h"

namespace rankrun::cli {

struct PolicyRequest {
  std::vector<std::string> explained;  // --explain
  std::vector<std::string> files;      // --policy
  plan::PolicyInput input;             // what travels to the hosts
};

}  // namespace rankrun::cli
