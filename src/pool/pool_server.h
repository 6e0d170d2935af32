// A pool: it starts agents once, runs a command, and lends the agents to every rankrun under that command.
//
// Each such rankrun connects as a PoolClient. The pool passes its jobs' messages to and from the root agent,
// and job::PoolScheduler decides which job gets which slots.
#pragma once

#include "frontend/launch_plan.h"
#include "os/signals.h"

namespace rankrun::pool {

// What a pool is there for: a command that it runs, or the sweep that has started it.
struct Owner {
  std::vector<std::string> command;
  os::Fd
      sweep;  // a socket. The pool writes its name there once it is open, and ends when the sweep closes it
};

// Ends the process, with the command's status.
[[noreturn]] void serve(os::Loop& loop, os::Signals& signals, const cli::Request& request,
                        const Environment& caller, const frontend::TreePlan& plan, Owner owner);

}  // namespace rankrun::pool
