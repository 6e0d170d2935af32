#include "job/job_relay.h"

namespace rankrun::job {

namespace {

// The root sends a fence's data down in the parts in which it came up, where they are this large.
constexpr size_t kLeastFencePiece = size_t{64} << 10;

}  // namespace

JobRelay::JobRelay(wire::JobKey key, Shared<plan::JobSpec> spec, const std::map<LinkId, IdSet>& reach,
                   bool is_root, Links& links)
    : key_(key), spec_(std::move(spec)), is_root_(is_root), links_(links) {
  for (const auto& [link, hosts] : reach) {
    if (!hosts.overlaps(spec_->layout.hosts())) continue;
    branches_[link].hosts = hosts;
    has_inner_children_ |= hosts.size() > 1;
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

void JobRelay::send_towards(HostId host, wire::Message message) {
  const IdSet below = links_to(IdSet::of(host));
  if (!below.empty() || !is_root_) send(below.empty() ? kParentLink : below.first(), std::move(message));
}

template <class T>
void JobRelay::pass_down(T& message) {
  using enum wire::Route;
  constexpr wire::Route kRoute = wire::kRouteOf<T>;
  if constexpr (std::is_same_v<T, wire::RanksDied>) {
    send_down(spec_->layout.hosts(), message);
    note_deaths(message);
  } else if constexpr (kRoute == kOneLinkDown) {
    allowance_.add(message);
    pass_output_up();
  } else if constexpr (kRoute == kGathered) {
    send_down(spec_->layout.hosts_of(message.ranks), message);
  } else if constexpr (kRoute == kToReaders) {
    send_down(spec_->layout.hosts_of(spec_->streams.input_ranks), message);
  } else if constexpr (kRoute == kToHost) {
    const HostId host = message.to;
    send_towards(host, std::move(message));
  } else if constexpr (kRoute == kToMembers) {
    send_down(spec_->layout.hosts_of(message.barrier.ranks), message);
  } else if constexpr (kRoute == kBroadcast) {
    send_down(spec_->layout.hosts(), std::move(message));
  }
}

template <class T>
void JobRelay::pass_up(LinkId link, T& message) {
  using enum wire::Route;
  constexpr wire::Route kRoute = wire::kRouteOf<T>;
  if constexpr (std::is_same_v<T, wire::CopyTaken>) {
    note_copy_progress(link, std::move(message));
  } else if constexpr (kRoute == kOnCredit) {
    waiting_output_.emplace_back(link, std::move(message));
    pass_output_up();
  } else if constexpr (kRoute == kGathered) {
    gather(link, message);
  } else if constexpr (kRoute == kToHost) {
    pass_down(message);
  } else if constexpr (kRoute == kUpOnce) {
    wire::Message whole = std::move(message);
    const bool is_first = passed_once_.insert(whole.index()).second;
    if (is_first) send(kParentLink, std::move(whole));
  } else if constexpr (kRoute == kToMembers) {
    const wire::Message whole = message;
    uint32_t& last_round = last_rounds_[{whole.index(), message.barrier}];
    if (last_round == message.round) return;
    last_round = message.round;
    pass_to_root_and_down(whole);
  } else if constexpr (kRoute == kUp) {
    send(kParentLink, std::move(message));
  }
}

void JobRelay::from_above(wire::Message message) {
  std::visit([this](auto& body) { this->pass_down(body); }, message);
}

void JobRelay::from_below(LinkId link, wire::Message message) {
  std::visit([this, link](auto& body) { this->pass_up(link, body); }, message);
}

IdSet JobRelay::links_in_fence(IdSet ranks) const {
  ranks.remove(dead_);
  return links_to(spec_->layout.hosts_of(ranks));
}

void JobRelay::gather(LinkId link, const wire::Fence& fence) {
  // Its members have died since they entered, and the fence may have gone on without them.
  if (!dead_.empty() && !links_in_fence(fence.ranks).contains(link)) return;
  const auto [entry, is_new] = gatherings_.try_emplace({fence.protocol, fence.ranks, fence.label});
  Gathering& gathering = entry->second;
  if (is_new) gathering.awaited_links = links_in_fence(fence.ranks);
  gathering.awaited_links.remove(link);
  if (gathering.pieces.empty() ||
      (is_root_ && has_inner_children_ && gathering.pieces.back().size() >= kLeastFencePiece))
    gathering.pieces.emplace_back();
  gathering.pieces.back() += *fence.data;
  pass_on_if_gathered(entry->first);
}

void JobRelay::pass_on_if_gathered(const FenceId& id) {
  if (!gatherings_.at(id).awaited_links.empty()) return;
  auto entry = gatherings_.extract(id);
  const auto& [protocol, ranks, label] = entry.key();
  std::vector<std::string>& pieces = entry.mapped().pieces;
  for (std::string& piece : pieces) {
    const bool has_more = &piece != &pieces.back();
    pass_to_root_and_down(wire::Fence{protocol, ranks, Shared(std::move(piece)), label, has_more});
  }
}

void JobRelay::note_deaths(const wire::RanksDied& deaths) {
  if (deaths.job != spec_->id) return;
  dead_.add(deaths.ranks);
  std::vector<FenceId> open;
  for (auto& [id, gathering] : gatherings_) {
    gathering.awaited_links = gathering.awaited_links.common(links_in_fence(std::get<IdSet>(id)));
    open.push_back(id);
  }
  for (const FenceId& id : open) pass_on_if_gathered(id);
}

void JobRelay::pass_to_root_and_down(wire::Message message) {
  if (is_root_) {
    from_above(std::move(message));
  } else {
    send(kParentLink, std::move(message));
  }
}

void JobRelay::pass_output_up() {
  while (!waiting_output_.empty()) {
    auto& [source, message] = waiting_output_.front();
    if (const int64_t cost = cost_of(message); cost > 0) {
      if (!allowance_.is_open()) return;
      allowance_.spend(cost);
      if (const auto branch = branches_.find(source); branch != branches_.end()) {
        branch->second.owed.add(cost);
        if (const auto credit = branch->second.owed.take_if_due()) send(source, *credit);
      }
    }
    send(kParentLink, std::move(message));
    waiting_output_.pop_front();
  }
}

void JobRelay::note_copy_progress(LinkId link, wire::CopyTaken report) {
  if (copy_progress_.is_idle()) {
    for (const auto& [id, branch] : branches_)
      copy_progress_.expect(id, branch.hosts.common(spec_->layout.hosts()));
  }
  if (auto sum = copy_progress_.add(link, std::move(report))) send(kParentLink, std::move(*sum));
}

}  // namespace rankrun::job
