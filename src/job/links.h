// The interface through which the tree's logic reaches other agents. The agent implements it with real links,
// and tests/simulation with queues.
#pragma once

#include <limits>

#include "wire/messages.h"

namespace rankrun::job {

// A child's link is named by its host's id. Two more have fixed names.
using LinkId = HostId;
inline constexpr LinkId kParentLink = std::numeric_limits<LinkId>::max();
inline constexpr LinkId kLocalLink = kParentLink - 1;  // to this host's own ranks

// The longest that a host which is late keeps the others' reports from the front end, at each level of the
// tree.
inline constexpr Duration kTimeToMergeReports{100};

// What a node of the tree does to the outside. No call comes back into the node before it returns.
class Links {
 public:
  virtual ~Links() = default;
  virtual void send(LinkId link, wire::Envelope envelope) = 0;
  // Starts an agent on the first of `hosts`, which takes charge of the others.
  virtual void start_child(const IdSet& hosts) = 0;
  // Closes a child's link, or gives up starting it.
  virtual void drop_child(LinkId link) = 0;
  // Answered by TreeNode::send_held_reports() after kTimeToMergeReports.
  virtual void start_report_timer() = 0;
  // Whether the kernel at the link's other end is known to acknowledge what it is sent.
  virtual bool is_reachable(LinkId /*link*/) { return false; }
  // TreeNode::tick_interval() has changed.
  virtual void restart_ticker() {}
};

}  // namespace rankrun::job
