// Moves a busy link from ssh's stdin and stdout to a TCP connection of its own, where its data is encrypted
// once and passes through no other process. There is a class for each end; wire/busy_link.h has the messages.
//
// The connection goes between the two addresses that ssh already uses, so it takes no network that the user
// has not chosen. Where a jump host, NAT or a firewall prevents it, the link stays as it is.
#pragma once

#include <memory>
#include <string>

#include "base/environment.h"
#include "links/agent_listener.h"
#include "links/dialer.h"

namespace rankrun::links {

// The parent's end. It is made when the child's DirectWish arrives, and has a port open until the child has
// connected, or for four seconds.
class DirectPort {
 public:
  // `link` must outlive this object's last callback. `on_moved` is called if the link moves.
  DirectPort(os::Loop& loop, Link& link, const wire::DirectWish& wish, os::Task on_moved);

 private:
  void close();

  os::Loop& loop_;
  std::unique_ptr<AgentListener> listener_;
  os::Timer deadline_;
};

// The child's end. Its owner calls review() whenever something has arrived on the link, and passes on the
// offer.
class DirectDialer {
 public:
  // `environment` is the agent's own, in which sshd says who has called it.
  DirectDialer(os::Loop& loop, Link& link, const Environment& environment);

  void review();
  void accept(const wire::DirectOffer& offer);

 private:
  os::Loop& loop_;
  Link& link_;
  std::string callers_address_;  // until the wish has been sent
  std::unique_ptr<Dialer> dialer_;
};

}  // namespace rankrun::links
