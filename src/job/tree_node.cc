#include "job/tree_node.h"

namespace rankrun::job {

namespace {

IdSet own_and_below(const TreePlace& place) {
  IdSet hosts = place.below;
  if (place.own_host) hosts.add(*place.own_host);
  return hosts;
}

}  // namespace

TreeNode::TreeNode(TreePlace place, Links& links)
    : place_(std::move(place)), links_(links), exchange_([this](wire::JobKey key, wire::Message message) {
        if (const auto job = jobs_.find(key); job != jobs_.end()) job->second.from_above(std::move(message));
      }) {}

void TreeNode::grow(std::optional<HostId> own_host, const IdSet& below, uint32_t fanout) {
  if (own_host) {
    place_.own_host = own_host;
    if (!place_.is_root) links_.expect(wire::kTree, own_and_below(place_));
    pass_up(wire::HostsUp{{{*own_host, place_.machine, place_.system_name}}});
  }
  for (const IdSet& hosts : below.divide(fanout)) start_child(hosts);
}

void TreeNode::start_child(const IdSet& hosts) {
  children_[hosts.first()] = {hosts};
  links_.start_child(hosts);
}

void TreeNode::heard_from(LinkId link) {
  if (link == kParentLink) {
    parent_silence_.heard();
  } else if (const auto child = children_.find(link); child != children_.end()) {
    child->second.silence.heard();
  }
}

void TreeNode::receive(LinkId link, wire::Envelope envelope) {
  heard_from(link);
  const auto* heartbeat = std::get_if<wire::Heartbeat>(&envelope.message);
  if (heartbeat != nullptr && link == kParentLink)
    parents_age_ = static_cast<int>(std::min<uint32_t>(heartbeat->age, kStrictTicks));
  if (heartbeat != nullptr || shutting_down_) return;
  if (link == kParentLink) {
    from_parent(std::move(envelope));
  } else if (link == kLocalLink || children_.contains(link)) {
    from_child(link, std::move(envelope));
  }
}

void TreeNode::add_job(wire::JobKey key, const Shared<plan::JobSpec>& spec) {
  std::map<LinkId, IdSet> reach;
  for (const auto& [link, child] : children_) reach[link] = child.hosts;
  if (place_.own_host) reach[kLocalLink] = IdSet::of(*place_.own_host);
  jobs_.try_emplace(key, key, spec, reach, place_.is_root, links_);
  if (place_.is_root) {
    exchange_.add_job(key, spec);
    if (spec->strict_timeout) strict_jobs_[key] = *spec->strict_timeout;
    watch_as_jobs_need();
  } else {
    IdSet hosts;
    for (const auto& [link, behind] : reach) hosts.add(behind);
    links_.expect(key, hosts.common(spec->layout.hosts()));
  }
}

void TreeNode::from_parent(wire::Envelope envelope) {
  if (const auto* order = std::get_if<wire::Shutdown>(&envelope.message)) return shut_down(*order);
  if (const auto* watch = std::get_if<wire::StrictWatch>(&envelope.message)) return set_watch(watch->timeout);
  if (const auto* prepare = std::get_if<wire::Prepare>(&envelope.message))
    add_job(envelope.job, prepare->spec);

  const auto job = jobs_.find(envelope.job);
  if (job == jobs_.end()) return;
  const auto* deaths = std::get_if<wire::RanksDied>(&envelope.message);
  if (deaths != nullptr && place_.is_root) exchange_.note_deaths(*deaths);
  const bool is_last = std::holds_alternative<wire::Release>(envelope.message);
  job->second.from_above(std::move(envelope.message));
  if (!is_last) return;
  jobs_.erase(job);
  links_.forget(envelope.job);
  exchange_.remove_job(envelope.job);
  if (strict_jobs_.erase(envelope.job) > 0) watch_as_jobs_need();
}

void TreeNode::from_child(LinkId link, wire::Envelope envelope) {
  if (envelope.job != wire::kTree) {
    const auto job = jobs_.find(envelope.job);
    if (job == jobs_.end()) return;
    const bool is_taken_by_exchange = place_.is_root && exchange_.receive(envelope.job, envelope.message);
    if (!is_taken_by_exchange) job->second.from_below(link, std::move(envelope.message));
    return;
  }
  if (const auto* suspension = std::get_if<wire::Suspension>(&envelope.message)) {
    // When one is continued all are, so a host that has died meanwhile is found out.
    for (auto& [id, child] : children_) {
      if (id == link || !suspension->has_begun) child.is_suspended = suspension->has_begun;
    }
    return;
  }
  if (const auto* failure = std::get_if<wire::StartFailed>(&envelope.message)) {
    children_.at(link).hosts.remove(failure->hosts);
    if (place_.is_root) {
      // The hosts may be unable to reach each other, so no other agent is asked to try.
      for (const HostId host : failure->hosts.ids()) start_child(IdSet::of(host));
      return;
    }
  } else if (const auto* lost = std::get_if<wire::HostLost>(&envelope.message)) {
    children_.at(link).hosts.remove(lost->host);
    children_.at(link).hosts.remove(lost->behind);
  }
  pass_up(std::move(envelope.message));
}

void TreeNode::child_linked(LinkId link) {
  const auto child = children_.find(link);
  if (child == children_.end()) return;
  child->second.linked = true;
  if (strict_timeout_) links_.send(link, {wire::kTree, wire::StrictWatch{strict_timeout_}});
}

void TreeNode::child_not_started(wire::StartFailed failure) {
  const LinkId link = failure.hosts.first();
  if (!children_.contains(link)) return;
  children_.erase(link);
  links_.drop_child(link);
  pass_up(std::move(failure));
}

void TreeNode::child_gone(LinkId link, const std::string& reason, bool may_be_unaware) {
  const auto child = children_.find(link);
  if (child == children_.end()) return;
  // A host behind it may have been cut off a moment ago, and then does not see its own link close.
  const bool must_wait = may_be_unaware || child->second.hosts.size() > 1;
  lose_child(link, reason, must_wait ? strict_timeout_.value_or(Duration()) : Duration());
}

void TreeNode::lose_child(LinkId link, const std::string& reason, Duration time_to_notice) {
  auto child = children_.extract(link);
  if (!child) return;
  links_.drop_child(link);
  if (shutting_down_) return;
  child.mapped().hosts.remove(link);
  pass_up(wire::HostLost{link, std::move(child.mapped().hosts), reason, time_to_notice + kTimeToKillRanks});
}

void TreeNode::parent_gone() {
  for (const auto& [link, child] : std::exchange(children_, {})) links_.drop_child(link);
  shut_down({});
}

void TreeNode::shut_down(const wire::Shutdown& order) {
  shutting_down_ = true;
  if (place_.own_host) {
    for (const auto& [key, job] : jobs_) links_.send(kLocalLink, {key, wire::Release{}});
  }
  jobs_.clear();
  for (const auto& [link, child] : children_) {
    if (child.linked) {
      links_.send(link, {wire::kTree, order});
    } else {
      links_.drop_child(link);
    }
  }
  std::erase_if(children_, [](const auto& entry) { return !entry.second.linked; });
}

// ---- Watching the links ----

void TreeNode::watch_as_jobs_need() {
  std::optional<Duration> shortest;
  for (const auto& [key, timeout] : strict_jobs_) shortest = std::min(shortest.value_or(timeout), timeout);
  set_watch(shortest);
}

void TreeNode::set_watch(std::optional<Duration> strict_timeout) {
  if (strict_timeout == strict_timeout_) return;
  strict_timeout_ = strict_timeout;
  parent_silence_.heard();
  parents_age_ = 0;
  for (auto& [link, child] : children_) {
    child.silence.heard();
    if (child.linked) links_.send(link, {wire::kTree, wire::StrictWatch{strict_timeout}});
  }
  links_.restart_ticker();
}

Duration TreeNode::tick_interval() const {
  return std::max(strict_timeout_ ? *strict_timeout_ / kStrictTicks : place_.lost_timeout / kTicksUntilLost,
                  Duration(1));
}

// A front end may be stopped for as long as its user likes.
bool TreeNode::is_parent_silent() const {
  if (!strict_timeout_) return parent_silence_.silent_ticks() >= kTicksUntilLost;
  return parent_silence_.is_cut(kChildsLead) ||
         (!place_.is_below_front_end && parent_silence_.is_stuck(kChildsLead));
}

int TreeNode::age_of_last_word() const {
  return missed_ticks_ + (place_.is_below_front_end ? parent_silence_.ticks_in_doubt()
                                                    : parent_silence_.silent_ticks() + parents_age_);
}

std::optional<Duration> TreeNode::lease() const {
  if (!strict_timeout_ || place_.is_root) return std::nullopt;
  return tick_interval() * std::max(kStrictTicks - kChildsLead + 1 - age_of_last_word(), 0);
}

std::optional<std::string> TreeNode::reason_for_loss(const LinkSilence& silence) const {
  if (strict_timeout_ ? silence.is_cut() : silence.silent_ticks() >= kTicksUntilLost) {
    return format("it has not answered for {} (--lost-timeout): the host or its network is down",
                  seconds_text(strict_timeout_.value_or(place_.lost_timeout)));
  }
  if (!strict_timeout_ || !silence.is_stuck()) return std::nullopt;
  return format("it can be reached, but its agent has not answered for {} ({} times --lost-timeout)",
                seconds_text(*strict_timeout_ * kPatienceWithBusyPeer), kPatienceWithBusyPeer);
}

void TreeNode::tick(int missed) {
  // Ticks do not keep step from host to host, so an age of one or two means nothing, and must not add up.
  constexpr int kLeastAge = 3;
  const auto tick_silence = [this](LinkId link, LinkSilence& silence) {
    silence.tick([this, link] { return strict_timeout_ && links_.is_reachable(link); });
  };
  wire::Heartbeat heartbeat;
  if (!place_.is_root) {
    tick_silence(kParentLink, parent_silence_);
    missed_ticks_ = std::min(missed_ticks_ + missed, kStrictTicks);
    ticks_since_pause_ = missed > 0 ? 0 : std::min(ticks_since_pause_ + 1, kStrictTicks);
    if (ticks_since_pause_ > 1 && parent_silence_.ticks_in_doubt() <= 1) missed_ticks_ = 0;
    pass_up(heartbeat);
    if (age_of_last_word() >= kLeastAge) heartbeat.age = age_of_last_word();
  }
  std::map<LinkId, std::string> lost;
  for (auto& [link, child] : children_) {
    if (!child.linked) continue;
    if (!child.is_suspended) tick_silence(link, child.silence);
    links_.send(link, {wire::kTree, heartbeat});
    if (auto reason = reason_for_loss(child.silence)) lost[link] = std::move(*reason);
  }
  for (const auto& [link, reason] : lost) lose_child(link, reason, Duration());
}

}  // namespace rankrun::job
