#include "links/dialer.h"

#include "os/network.h"

namespace rankrun::links {
namespace {

constexpr Duration kDialTime = std::chrono::seconds(20);

}  // namespace

Dialer::Dialer(os::Loop& loop, const std::vector<std::string>& addresses, const std::string& key, Done done)
    : loop_(loop),
      done_(std::move(done)),
      attempts_(addresses.size()),
      deadline_(loop, [this] { finish(nullptr); }) {
  for (size_t i = 0; i < addresses.size(); ++i) {
    Attempt& attempt = attempts_[i];
    attempt.address = addresses[i];
    const auto endpoint = os::Endpoint::from_text(attempt.address);
    auto socket = endpoint ? os::start_connecting(*endpoint) : fail("not an address");
    if (!socket) {
      attempt.failure = socket.error().message;
      continue;
    }
    const auto on_closed = [this, &attempt](const std::string& reason) {
      attempt.failure = reason;
      --open_count_;
      if (open_count_ == 0) finish(nullptr);
    };
    attempt.link =
        std::make_unique<Link>(loop, std::move(*socket), os::Fd(), wire::Side::kChild, key,
                               Link::Events{[](const wire::Envelope&) {}, on_closed,
                                            [this, &attempt] { finish(std::move(attempt.link)); }});
    ++open_count_;
  }
  deadline_.start(open_count_ == 0 ? Duration(0) : kDialTime);
}

std::string Dialer::failures() const {
  std::vector<std::string> texts;
  texts.reserve(attempts_.size());
  for (const Attempt& attempt : attempts_)
    texts.push_back(format("{} ({})", attempt.address, attempt.failure));
  return join(texts, ", ");
}

void Dialer::cancel() {
  deadline_.stop();
  for (Attempt& attempt : attempts_) discard(loop_, std::move(attempt.link));
}

void Dialer::finish(std::unique_ptr<Link> link) {
  cancel();
  if (link) {
    done_(std::move(link));
  } else {
    done_(fail("the agent cannot connect back to " + failures(),
               "If a firewall is in the way, name open ports with --port-range or a network with --iface."));
  }
}

}  // namespace rankrun::links
