// rankctl's commands. Each takes the arguments after its name, and gives the exit status.
#pragma once

#include <string>
#include <vector>

#include "base/error.h"

namespace rankrun::ctl {

using Arguments = std::vector<std::string>;

Result<int> run_policy(const Arguments& arguments);

}  // namespace rankrun::ctl
