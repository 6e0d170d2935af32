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

void TreeNode::grow(std::optional<HostId> own_host, const IdSet& below) {
  if (own_host) {
    place_.own_host = own_host;
    if (!place_.is_root) links_.expect(wire::kTree, own_and_below(place_));
    pass_up(wire::HostsUp{{{*own_host, place_.machine, place_.system_name}}});
  }
  for (const IdSet& hosts : below.divide(place_.fanout)) start_child(hosts);
}

void TreeNode::start_child(const IdSet& hosts) {
  children_[hosts.first()] = {hosts};
  links_.start_child(hosts);
}

void TreeNode::heard_from(LinkId link) {
  if (link == kParentLink) {
    parent_silence_ = 0;
  } else if (const auto child = children_.find(link); child != children_.end()) {
    child->second.silence = 0;
  }
}

void TreeNode::receive(LinkId link, wire::Envelope envelope) {
  heard_from(link);
  if (std::holds_alternative<wire::Heartbeat>(envelope.message) || shutting_down_) return;
  if (link == kParentLink) {
    from_parent(std::move(envelope));
  } else if (link == kLocalLink || children_.contains(link)) {
    from_child(link, std::move(envelope));
  }
}

void TreeNode::from_parent(wire::Envelope envelope) {
  if (const auto* order = std::get_if<wire::Shutdown>(&envelope.message)) {
    shut_down(*order);
    return;
  }
  if (const auto* prepare = std::get_if<wire::Prepare>(&envelope.message)) {
    std::map<LinkId, IdSet> reach;
    for (const auto& [link, child] : children_) reach[link] = child.hosts;
    if (place_.own_host) reach[kLocalLink] = IdSet::of(*place_.own_host);
    jobs_.try_emplace(envelope.job, envelope.job, prepare->spec, reach, place_.is_root, links_);
    if (place_.is_root) {
      exchange_.add_job(envelope.job, prepare->spec);
    } else {
      IdSet hosts;
      for (const auto& [link, behind] : reach) hosts.add(behind);
      links_.expect(envelope.job, hosts.common(prepare->spec->layout.hosts()));
    }
  }
  const auto job = jobs_.find(envelope.job);
  if (job == jobs_.end()) return;
  const bool is_last = std::holds_alternative<wire::Release>(envelope.message);
  job->second.from_above(std::move(envelope.message));
  if (!is_last) return;
  jobs_.erase(job);
  links_.forget(envelope.job);
  exchange_.remove_job(envelope.job);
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
  if (const auto child = children_.find(link); child != children_.end()) child->second.linked = true;
}

void TreeNode::child_not_started(wire::StartFailed failure) {
  const LinkId link = failure.hosts.first();
  if (!children_.contains(link)) return;
  children_.erase(link);
  links_.drop_child(link);
  pass_up(std::move(failure));
}

void TreeNode::child_gone(LinkId link, const std::string& reason) {
  auto child = children_.extract(link);
  if (!child) return;
  links_.drop_child(link);
  if (shutting_down_) return;
  child.mapped().hosts.remove(link);
  pass_up(wire::HostLost{link, std::move(child.mapped().hosts), reason});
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

void TreeNode::tick() {
  if (!place_.is_root) {
    parent_silence_ = std::min(parent_silence_ + 1, kTicksUntilLost);
    pass_up(wire::Heartbeat{});
  }
  std::vector<LinkId> silent;
  for (auto& [link, child] : children_) {
    if (!child.linked) continue;
    links_.send(link, {wire::kTree, wire::Heartbeat{}});
    if (child.is_suspended) continue;
    ++child.silence;
    if (child.silence >= kTicksUntilLost) silent.push_back(link);
  }
  for (const LinkId link : silent) {
    child_gone(link, format("it has not answered for {} (--lost-timeout): the host or its network is down",
                            seconds_text(place_.lost_timeout)));
  }
}

}  // namespace rankrun::job
