#include "links/join_desk.h"

#include "base/format.h"
#include "os/host.h"
#include "os/network.h"
#include "wire/protocol_version.h"

namespace rankrun::links {

Result<std::shared_ptr<JoinDesk>> JoinDesk::open(os::Loop& loop, const plan::JoinSettings& join,
                                                 plan::TreeSettings settings, const std::string& key) {
  auto desk = std::make_shared<JoinDesk>(loop, join);
  if (desk->roll_.missing().empty()) return desk;
  settings.ports = {join.port, join.port};
  auto listener = AgentListener::open(loop, settings, key, desk->roll_.names().size(),
                                      std::bind_front(&JoinDesk::on_claim, desk.get()));
  if (!listener) {
    return fail(
        format("host 0 cannot open port {} for the others: {}", join.port, listener.error().message),
        "Only one host may have --node-index 0. If another program has the port, name a free one in --join.");
  }
  desk->listener_ = std::move(*listener);
  return desk;
}

JoinDesk::JoinDesk(os::Loop& loop, const plan::JoinSettings& join)
    : loop_(loop),
      address_(join.first_host),
      roll_(join.host_count.value_or(1), os::host_name(), std::string(wire::protocol_version())) {}

void JoinDesk::on_claim(const std::string& text, std::unique_ptr<Link> link) {
  constexpr size_t kMaxRefusalsTold = 20;
  const Result<wire::JoinClaim> claim = wire::parse_claim(text);
  // This host asks whether another has index 0 too, and has reached itself.
  if (claim && claim->index == 0 && claim->name == roll_.names().front()) {
    link->send({wire::kTree, wire::Hello{wire::answer_text({{"", "", 0}})}});
    return discard(loop_, std::move(link));
  }
  const std::optional<wire::JoinAnswer> refusal =
      claim ? roll_.admit(*claim) : wire::JoinAnswer{claim.error()};
  link->send({wire::kTree, wire::Hello{refusal ? wire::answer_text(*refusal) : ""}});
  if (refusal) {
    discard(loop_, std::move(link));
    const bool is_news =
        told_refusals_.size() < kMaxRefusalsTold && told_refusals_.insert(refusal->error.message).second;
    if (is_news && events.refused) events.refused({"a host is turned away: " + refusal->error.message});
    return;
  }
  const uint32_t index = claim->index;
  os::watch_peer_host(link->fd(), true);
  link->redirect({[](const wire::Envelope&) {},
                  [this, index](const std::string&) {
                    discard(loop_, take(index));
                    roll_.vacate(index);
                  }});
  waiting_[index] = std::move(link);
  if (events.joined) events.joined(index);
}

std::unique_ptr<Link> JoinDesk::take(uint32_t index) {
  auto entry = waiting_.extract(index);
  if (!entry) return nullptr;
  os::watch_peer_host(entry.mapped()->fd(), false);  // heartbeats take over
  return std::move(entry.mapped());
}

void JoinDesk::vacate(uint32_t index) {
  if (!waiting_.contains(index)) roll_.vacate(index);
}

void JoinDesk::close(const Error& ending) {
  loop_.dispose(std::move(listener_));
  for (auto& [index, link] : std::exchange(waiting_, {})) {
    link->send({wire::kTree, wire::Hello{wire::answer_text({ending})}});
    discard(loop_, std::move(link));
  }
}

}  // namespace rankrun::links
