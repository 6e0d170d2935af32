// A launch whose hosts each run the same command (docs/joining.md).
//
// Host 0 waits for the others, and then plans an ordinary launch on those that have come. Each other host
// dials it, and becomes an agent. A joined host's own command line counts only for getting there.
#pragma once

#include <memory>

#include "cli/request.h"
#include "links/join_desk.h"
#include "os/signals.h"

namespace rankrun::frontend {

// Takes the key out of `caller` and of this process, so that no rank gets it. On host 0 it then runs the loop
// until every host has joined, and lists them in `request`. On another host it returns only an error.
Result<std::shared_ptr<links::JoinDesk>> join_hosts(os::Loop& loop, os::Signals& signals,
                                                    cli::Request& request, Environment& caller,
                                                    const std::vector<std::string>& command_line);

}  // namespace rankrun::frontend
