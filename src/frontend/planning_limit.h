// Makes --timeout cover the planning of a launch. Planning comes before the event loop, and reads host files,
// policy files and hwloc's topology with calls that can hang.
//
// Make it first, call set() whenever the request has changed, and finish() before the loop starts. If the
// limit passes in between, a thread says so and ends the process with 124. Without a limit there is no
// thread. Signals need no help: until the loop claims them, they end the process as they end any other.
#pragma once

#include <memory>

#include "cli/request.h"
#include "os/clock.h"

namespace rankrun::frontend {

class PlanningLimit {
 public:
  void set(const cli::Request& request);
  // Returns the moment from which the time limit counts.
  Instant finish();

 private:
  struct Watcher;

  Instant began_at_ = os::now();
  std::shared_ptr<Watcher> watcher_;  // shared with the thread
};

}  // namespace rankrun::frontend
