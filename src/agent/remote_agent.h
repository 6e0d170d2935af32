#pragma once

#include <functional>
#include <string>
#include <vector>

#include "links/link.h"
#include "os/signals.h"

namespace rankrun::agent {

// The life of "rankrun --agent". `arguments` are those after that flag: see agent_command.h.
[[noreturn]] void run_remote_agent(const std::vector<std::string>& arguments);

// The same for a host that has joined a job by itself, and has been welcomed. `on_end` must end the process.
// It gets the job's status with no message, or the signal which has made this host leave; or none, if the
// link has been lost.
void serve_as_joined_agent(os::Loop& loop, os::Signals& signals, std::unique_ptr<links::Link> link,
                           wire::Welcome welcome, std::function<void(std::optional<Error>)> on_end);

}  // namespace rankrun::agent
