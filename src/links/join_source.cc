#include "links/join_source.h"

#include <algorithm>

#include "base/format.h"

namespace rankrun::links {

void JoinSource::request(const IdSet& hosts) {
  const HostId host = hosts.first();
  const std::optional<uint32_t> index = setup_.join_desk->roll().index_of(target(host).name);
  if (!index) return events_.failed(host, {"it is not one of the hosts that have joined"});
  awaited_[*index] = host;
  // One source at a time has hosts to wait for.
  setup_.join_desk->events.joined = [this](uint32_t joined) { hand_over(joined); };
  hand_over(*index);
}

void JoinSource::hand_over(uint32_t index) {
  std::unique_ptr<Link> link = awaited_.contains(index) ? setup_.join_desk->take(index) : nullptr;
  if (!link) return;
  const HostId host = awaited_.extract(index).mapped();
  const std::string& name = setup_.join_desk->roll().names()[index];
  plan::AgentTarget& entry = *std::ranges::find(setup_.below, host, &plan::AgentTarget::id);
  if (entry.name != name) {
    entry.name = name;
    setup_.on_renamed(host, name);
  }
  events_.arrived(host, std::move(link));
}

void JoinSource::forget(HostId host) {
  const std::optional<uint32_t> index = setup_.join_desk->roll().index_of(target(host).name);
  if (!index) return;
  awaited_.erase(*index);
  setup_.join_desk->vacate(*index);
}

Error JoinSource::explain_delay(HostId host) {
  return {format("no host has joined with index {}",
                 setup_.join_desk->roll().index_of(target(host).name).value_or(0))};
}

}  // namespace rankrun::links
