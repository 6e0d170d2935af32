// The least that any of the front end's logic needs of the world: the tree of agents, and the user's stderr.
#pragma once

#include <string>

#include "base/error.h"
#include "wire/messages.h"

namespace rankrun::job {

// No call comes back into the caller before it returns.
class LaunchEffects {
 public:
  virtual ~LaunchEffects() = default;
  // To the root of the tree.
  virtual void send(wire::Envelope envelope) = 0;
  virtual void say(const Error& note) = 0;
  // Repeated every second during a long wait. An empty text ends the wait.
  virtual void waiting(const std::string& text) = 0;
};

}  // namespace rankrun::job
