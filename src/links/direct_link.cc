#include "links/direct_link.h"

#include "os/host.h"
#include "os/network.h"

namespace rankrun::links {
namespace {

constexpr Duration kTimeToConnect = std::chrono::seconds(4);

// At the far end of a tunnel, that would lead to the child's own host.
bool is_loopback(std::string_view address) { return address.starts_with("127.") || address == "::1"; }

}  // namespace

DirectPort::DirectPort(os::Loop& loop, Link& link, const wire::DirectWish& wish, os::Task on_moved)
    : loop_(loop), deadline_(loop, [this] { close(); }) {
  const auto address = os::Endpoint::from_address(wish.address);
  if (!address) return;
  // It fails if the address is not this host's, as when ssh has come by way of another.
  auto socket = os::listen_on(*address);
  if (!socket) return;
  const std::string endpoint = os::Endpoint::local_end_of(socket->get())->text();
  const std::string key = os::random_bytes(wire::kKeySize);
  const auto on_arrival = [this, &link, on_moved = std::move(on_moved)](const std::string& /*name*/,
                                                                        std::unique_ptr<Link> proven) {
    if (listener_) {
      link.move_to(proven->release_socket());
      on_moved();
    }
    discard(loop_, std::move(proven));
    close();
  };
  listener_ =
      std::make_unique<AgentListener>(loop, std::move(*socket), std::vector{endpoint}, key, 1, on_arrival);
  deadline_.start(kTimeToConnect);
  link.send({wire::kTree, wire::DirectOffer{endpoint, key}});
}

void DirectPort::close() {
  deadline_.stop();
  loop_.dispose(std::move(listener_));
}

DirectDialer::DirectDialer(os::Loop& loop, Link& link, const Environment& environment)
    : loop_(loop), link_(link) {
  const auto fields = words(environment.get("SSH_CONNECTION").value_or(""));
  if (!fields.empty() && !is_loopback(fields.front())) callers_address_ = fields.front();
}

void DirectDialer::review() {
  if (callers_address_.empty() || !link_.is_busy()) return;
  link_.send({wire::kTree, wire::DirectWish{std::exchange(callers_address_, {})}});
}

void DirectDialer::accept(const wire::DirectOffer& offer) {
  const auto on_done = [this](Result<std::unique_ptr<Link>> proven) {
    if (!proven) return;
    // The socket is empty and this message is small, so it has left by the time that send() returns.
    (*proven)->send({wire::kTree, wire::Hello{}});
    link_.move_to((*proven)->release_socket());
    discard(loop_, std::move(*proven));
  };
  dialer_ = std::make_unique<Dialer>(loop_, std::vector{offer.endpoint}, offer.key, on_done);
}

}  // namespace rankrun::links
