// A scheduler may signal the front end, the agents, every process of the job, or several of these at once.
// This sorts what reaches a remote agent, from the system or from its parent, so that ranks get each signal
// once. The keeper does the rest: it repeats no signal that it was sent itself.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "os/loop.h"
#include "os/signals.h"
#include "plan/tree_settings.h"
#include "wire/messages.h"

namespace rankrun::agent {

// Whether a scheduler sent it, and so will follow it with SIGKILL when the site's time has passed.
bool is_from_scheduler(const os::CaughtSignal& caught, bool in_allocation);

class SignalSorter {
 public:
  struct Events {
    std::function<void(int)> warn;             // this host's ranks
    std::function<void(int)> end;              // the job, because of this signal
    std::function<void(wire::Envelope)> obey;  // a message from the parent
  };

  SignalSorter(os::Loop& loop, const plan::StartMethod& method, bool parent_is_front_end, Events events);

  // The owner passes every signal and every message from the parent through these two. Some come out again
  // at once, through `Events`; others wait a moment for their counterpart.
  void caught(int number);
  void from_parent(wire::Envelope envelope);
  // Passes on at once the parent's orders that are being held back.
  void release_orders();

  // Whether the ranks have been asked to end, and a scheduler may kill the front end before they have.
  bool is_in_grace() const { return in_scheduler_ && ending_; }

 private:
  bool should_hold(const wire::Message& message) const;
  void obey(wire::Envelope envelope);
  void release_warnings();

  Events events_;
  bool in_scheduler_;
  bool signals_reach_ranks_;  // whatever the scheduler sends to an agent, it sends to the ranks as well
  bool parent_is_front_end_;
  bool ending_ = false;
  std::vector<int> warnings_;
  std::vector<wire::Envelope> orders_;
  std::map<int, Instant> ordered_at_;
  std::optional<Instant> continued_at_;
  os::Timer warning_timer_;
  os::Timer order_timer_;
};

}  // namespace rankrun::agent
