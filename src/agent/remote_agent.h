#pragma once

#include <string>
#include <vector>

namespace rankrun::agent {

// The life of "rankrun --agent". `arguments` are those after that flag: see agent_command.h.
[[noreturn]] void run_remote_agent(const std::vector<std::string>& arguments);

}  // namespace rankrun::agent
