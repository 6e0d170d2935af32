#include "job/job_relay.h"

namespace rankrun::job {

JobRelay::JobRelay(wire::JobKey key, Shared<plan::JobSpec> spec, const std::map<LinkId, IdSet>& reach,
                   bool is_root, Links& links)
    : key_(key), spec_(std::move(spec)), is_root_(is_root), links_(links) {
  for (const auto& [link, hosts] : reach) {
    if (hosts.overlaps(spec_->layout.hosts())) branches_[link].hosts = hosts;
  }
}

IdSet JobRelay::links_to(const IdSet& hosts) const {
  IdSet found;
  for (const auto& [link, branch] : branches_) {
    if (branch.hosts.overlaps(hosts)) found.add(link);
  }
  return found;
}

void JobRelay::send_down(const IdSet& hosts, const wire::Message& message) {
  for (const LinkId link : links_to(hosts).ids()) send(link, message);
}

// Passes on a message that is addressed to one host, and says whether it was one.
bool JobRelay::route(wire::Message& message) {
  const auto destination = std::visit(
      [](const auto& body) -> std::optional<HostId> {
        if constexpr (requires { body.to; }) return body.to;
        return std::nullopt;
      },
      message);
  if (!destination) return false;
  const IdSet below = links_to(IdSet::of(*destination));
  if (!below.empty() || !is_root_) send(below.empty() ? kParentLink : below.first(), std::move(message));
  return true;
}

void JobRelay::from_above(wire::Message message) {
  if (const auto* credit = std::get_if<wire::Credit>(&message)) {
    allowance_.add(*credit);
    pass_output_up();
  } else if (const auto* fence = std::get_if<wire::Fence>(&message)) {
    send_down(spec_->layout.hosts_of(fence->ranks), message);
  } else if (std::holds_alternative<wire::Input>(message)) {
    send_down(spec_->layout.hosts_of(spec_->streams.input_ranks), message);
  } else if (!route(message)) {
    send_down(spec_->layout.hosts(), message);
  }
}

void JobRelay::from_below(LinkId link, wire::Message message) {
  if (std::holds_alternative<wire::Output>(message) || std::holds_alternative<wire::Drained>(message)) {
    waiting_output_.emplace_back(link, std::move(message));
    pass_output_up();
  } else if (const auto* fence = std::get_if<wire::Fence>(&message)) {
    gather(link, *fence);
  } else if (std::holds_alternative<wire::Joined>(message)) {
    if (!std::exchange(any_joined_, true)) send(kParentLink, std::move(message));
  } else if (const auto* departed = std::get_if<wire::Departed>(&message)) {
    // Every rank departs in the end. Only an earlier fence is news.
    if (earliest_departure_ && *earliest_departure_ <= departed->fences) return;
    earliest_departure_ = departed->fences;
    send(kParentLink, std::move(message));
  } else if (!route(message)) {
    send(kParentLink, std::move(message));
  }
}

void JobRelay::gather(LinkId link, const wire::Fence& fence) {
  const auto [entry, is_new] = gatherings_.try_emplace({fence.protocol, fence.ranks});
  Gathering& gathering = entry->second;
  if (is_new) gathering.awaited_links = links_to(spec_->layout.hosts_of(fence.ranks));
  gathering.awaited_links.remove(link);
  gathering.data += *fence.data;
  if (!gathering.awaited_links.empty()) return;

  wire::Fence whole{fence.protocol, fence.ranks, Shared(std::move(gathering.data))};
  gatherings_.erase(entry);
  if (is_root_) {
    from_above(std::move(whole));
  } else {
    send(kParentLink, std::move(whole));
  }
}

void JobRelay::pass_output_up() {
  while (!waiting_output_.empty()) {
    auto& [source, message] = waiting_output_.front();
    if (const auto* output = std::get_if<wire::Output>(&message)) {
      if (!allowance_.is_open()) return;
      allowance_.spend(cost_of(*output));
      if (const auto branch = branches_.find(source); branch != branches_.end()) {
        branch->second.debt.add(cost_of(*output));
        if (const auto credit = branch->second.debt.take_if_due()) send(source, *credit);
      }
    }
    send(kParentLink, std::move(message));
    waiting_output_.pop_front();
  }
}

}  // namespace rankrun::job
