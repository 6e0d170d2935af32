// A pool: it starts agents once, runs a command, and lends the agents to every rankrun under that command.
//
// Each such rankrun connects as a PoolClient. The pool passes its jobs' messages to and from the root agent,
// and job::PoolScheduler decides which job gets which slots.
#pragma once

#include "frontend/launch_plan.h"
#include "os/signals.h"

namespace rankrun::pool {

// Ends the process, with the command's status.
[[noreturn]] void serve(os::Loop& loop, os::Signals& signals, const cli::Request& request,
                        const Environment& caller, const frontend::TreePlan& plan,
                        std::vector<std::string> command);

}  // namespace rankrun::pool
