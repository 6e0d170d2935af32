// When a silent link counts as lost. A TreeNode keeps a LinkSilence for each link, and ticks them.
//
// Usually a link is lost after --lost-timeout of silence. A job that may be restarted, or that goes on
// without a host, needs more: a lost host's ranks must be gone before the front end hears of the loss. The
// whole tree then keeps a strict watch:
//
// - An agent gives up its parent four ticks before the parent gives up the agent.
// - The time-out is short, so a peer whose kernel still acknowledges what it is sent is only busy or stopped.
//   It gets kPatienceWithBusyPeer times as long.
// - An agent that is itself busy or stopped cannot kill anything. So ranks run on a lease from their agent,
//   which ends kStrictTicks - kChildsLead ticks after the front end was last known to be there.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/text.h"

namespace rankrun::job {

// Counting ticks, not time, keeps a node from blaming others for a time when it was itself suspended.
inline constexpr int kTicksUntilLost = 8;
inline constexpr int kStrictTicks = 32;
inline constexpr int kChildsLead = 4;
// A parent whose kernel has acknowledged none of so many heartbeats is not known to be within reach.
inline constexpr int kTicksForAcknowledgement = 4;
inline constexpr int kPatienceWithBusyPeer = 12;
// For an agent that has lost its link to have killed its ranks, and for the hosts behind it to have done the
// same.
inline constexpr Duration kTimeToKillRanks{500};

class LinkSilence {
 public:
  void heard() { *this = {}; }

  // `is_reachable` is asked only once a cut would have shown in the kernel's missing acknowledgements.
  void tick(const auto& is_reachable) {
    constexpr int kTicksUntilAsking = 6;
    silent_ = std::min(silent_ + 1, kStrictTicks * kPatienceWithBusyPeer);
    in_doubt_ = silent_ >= kTicksUntilAsking && is_reachable() ? 0 : std::min(in_doubt_ + 1, kStrictTicks);
  }

  int silent_ticks() const { return silent_; }
  // Since the peer was last heard, or was seen to be within reach.
  int ticks_in_doubt() const { return in_doubt_; }

  // Under a strict watch, or will be in `lead` ticks.
  bool is_cut(int lead = 0) const { return in_doubt_ + lead >= kStrictTicks; }
  bool is_stuck(int lead = 0) const { return silent_ + lead >= kStrictTicks * kPatienceWithBusyPeer; }

 private:
  int silent_ = 0;
  int in_doubt_ = 0;
};

}  // namespace rankrun::job
