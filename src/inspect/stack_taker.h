// Takes ranks' stacks on a thread. Reading a stack opens the program and its libraries, which can stall, and
// the agent's loop must not.
//
// One is taken at a time: call take(), and again only after its callback. The symbols that were read for one
// rank serve the next, until forget().
#pragma once

#include <memory>

#include "os/loop.h"
#include "os/stack_reader.h"
#include "wire/diagnosis.h"

namespace rankrun::inspect {

class StackTaker {
 public:
  using Done = std::function<void(const wire::RankStacks&)>;

  explicit StackTaker(os::Loop& loop) : loop_(loop), deadline_(loop, [this] { give_up(); }) {}

  // `done` is called from the loop, unless this is destroyed first.
  void take(pid_t rank_pid, bool with_side_stacks, Done done);
  void forget() { reader_.reset(); }

 private:
  void give_up();
  void finish(const wire::RankStacks& stacks);

  os::Loop& loop_;
  std::shared_ptr<os::StackReader> reader_;  // the thread shares it, and may outlast this object
  std::shared_ptr<Done> pending_;            // the thread's answer counts only while this is the same
  os::Timer deadline_;
};

}  // namespace rankrun::inspect
