#include "links/join_caller.h"

#include "base/format.h"
#include "os/clock.h"
#include "os/host.h"
#include "os/resolver.h"
#include "os/thread.h"
#include "wire/protocol_version.h"

namespace rankrun::links {

JoinCaller::JoinCaller(os::Loop& loop, plan::JoinSettings join, std::string key, Duration timeout,
                       Duration patience_with_rival, Events events)
    : loop_(loop),
      join_(std::move(join)),
      key_(std::move(key)),
      timeout_(timeout),
      patience_with_rival_(patience_with_rival),
      events_(std::move(events)),
      next_try_(loop, [this] { look_up(); }),
      slow_dial_(loop, [this] { try_again(dialer_->failures()); }),
      notice_(loop, [this] { events_.say({format("waiting for host 0 at {}: {}", target(), problem_)}); }),
      deadline_(loop, [this] {
        events_.ended({format("{} could not join host 0 at {} within {} (--start-timeout): {}",
                              os::host_name(), target(), seconds_text(timeout_), problem_),
                       "Check that host 0 has started, and that this host can reach that port."});
      }) {
  constexpr Duration kQuietTime = std::chrono::seconds(5);
  notice_.start(kQuietTime);
  deadline_.start(timeout);
  look_up();
}

void JoinCaller::stop() {
  is_stopped_ = true;
  for (os::Timer* timer : {&next_try_, &slow_dial_, &notice_, &deadline_}) timer->stop();
  if (dialer_) dialer_->cancel();
  discard(loop_, std::move(link_));
}

std::string JoinCaller::target() const { return format("{}:{}", printable(join_.first_host), join_.port); }

void JoinCaller::look_up() {
  const auto ask = [this] {
    std::vector<std::string> addresses;
    for (const os::Endpoint& found : os::addresses_of_host(join_.first_host))
      addresses.push_back(found.with_port(join_.port).text());
    loop_.post([this, addresses] { dial(addresses); });
  };
  if (os::start_thread(ask) != 0) ask();
}

void JoinCaller::dial(const std::vector<std::string>& addresses) {
  // The address of a host that has gone often gives no answer at all.
  constexpr Duration kTimeToDial = std::chrono::seconds(5);
  if (is_stopped_) return;
  if (addresses.empty()) return try_again("its name is not known");
  problem_ = "no answer";
  slow_dial_.start(kTimeToDial);
  dialer_ = std::make_unique<Dialer>(loop_, addresses, key_, [this](Result<std::unique_ptr<Link>> link) {
    slow_dial_.stop();
    if (link) return claim(std::move(*link));
    if (dialer_->failures().find(wire::kDifferentKey) == std::string::npos)
      return try_again(dialer_->failures());
    events_.ended(
        {format("{} and host 0 at {} have different keys", os::host_name(), target()),
         "Give every host of the job the same RANKRUN_KEY, or the same contents in RANKRUN_KEY_FILE."});
  });
}

void JoinCaller::claim(std::unique_ptr<Link> link) {
  link_ = std::move(link);
  os::watch_peer_host(link_->fd(), true);
  link_->redirect({[this](wire::Envelope envelope) { on_message(std::move(envelope)); },
                   [this](const std::string& reason) {
                     if (!deadline_.is_running()) deadline_.start(timeout_);  // it may be replaced
                     try_again(format("it has gone ({})", reason));
                   }});
  const wire::JoinClaim own{std::string(wire::protocol_version()), join_.index.value_or(0),
                            join_.host_count.value_or(0), os::host_name()};
  link_->send({wire::kTree, wire::Hello{wire::claim_text(own)}});
}

void JoinCaller::on_message(wire::Envelope envelope) {
  if (auto* welcome = std::get_if<wire::Welcome>(&envelope.message); welcome != nullptr && events_.welcomed)
    return events_.welcomed(std::move(link_), std::move(*welcome));
  const auto* hello = std::get_if<wire::Hello>(&envelope.message);
  if (hello == nullptr) return;
  notice_.stop();
  deadline_.stop();  // from here on, host 0 says how long to wait
  if (hello->name.empty()) return;
  const wire::JoinAnswer answer = wire::parse_answer(hello->name);
  if (!first_refused_at_) first_refused_at_ = os::now();
  if (!answer.may_pass || os::now() - *first_refused_at_ >= patience_with_rival_)
    return events_.refused(answer.error);
  deadline_.start(timeout_);
  try_again(answer.error.message);
}

void JoinCaller::try_again(std::string problem) {
  constexpr Duration kLongestPause{500};
  problem_ = std::move(problem);
  if (dialer_) dialer_->cancel();
  loop_.dispose(std::move(dialer_));
  discard(loop_, std::move(link_));
  next_try_.start(pause_);
  pause_ = std::min(pause_ * 2, kLongestPause);
}

}  // namespace rankrun::links
