// rankctl's commands. Each takes the arguments after its name, and gives the exit status.
#pragma once

#include <string>
#include <vector>

#include "base/error.h"

namespace rankrun::ctl {

using Arguments = std::vector<std::string>;

// Chooses the command by the first argument.
Result<int> run(const Arguments& arguments);

Result<int> run_ps(const Arguments& arguments);
Result<int> run_status(const Arguments& arguments);
Result<int> run_stacks(const Arguments& arguments);
Result<int> run_signal(const Arguments& arguments);
Result<int> run_kill(const Arguments& arguments);
Result<int> run_diff(const Arguments& arguments);
Result<int> run_probe(const Arguments& arguments);
Result<int> run_doctor(const Arguments& arguments);
Result<int> run_pool(const Arguments& arguments);
Result<int> run_policy(const Arguments& arguments);

}  // namespace rankrun::ctl
