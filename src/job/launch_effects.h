#pragma once

#include <string>

#include "base/error.h"
#include "wire/messages.h"

namespace rankrun::job {

// What the front end's logic does to the outside. No call comes back into the caller before it returns.
class LaunchEffects {
 public:
  virtual ~LaunchEffects() = default;
  // To the root of the tree.
  virtual void send(wire::Envelope envelope) = 0;
  // Every host is ready. This is the moment for what a refused launch must not do, such as emptying files.
  virtual Result<> before_start() = 0;
  // The job is marked for its end for being stuck. If this returns true, its end waits for
  // Supervisor::finish_inspection.
  virtual bool inspect() { return false; }
  virtual void say(const Error& note) = 0;
  // Why the job is ending, ahead of the verdict, when the end is slow in coming.
  virtual void say_cause(const Error& cause) { say(cause); }
  // Repeated every second during a long wait. An empty text ends the wait.
  virtual void waiting(const std::string& text) = 0;
};

}  // namespace rankrun::job
