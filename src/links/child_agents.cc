#include "links/child_agents.h"

#include <sys/wait.h>

#include <algorithm>

#include "links/carrier.h"
#include "os/network.h"
#include "os/spawn.h"

namespace rankrun::links {
namespace {

// An agent that cannot start a child this quickly leaves it to the front end. A login that is merely slow
// would be as slow from there, and so gets a third of --start-timeout.
constexpr Duration kAgentPatience = std::chrono::seconds(4);

// ssh exits with 255 both when its connection fails and when the agent dies of a signal, but complains only
// of the first.
bool has_seen_agent_end(const AgentSource::CommandReport& command) {
  constexpr int kSshFailure = 255;
  if (!command.wait_status || !WIFEXITED(*command.wait_status)) return false;
  const auto is_remark = [](std::string_view line) { return line.empty() || line.starts_with("Warning: "); };
  return WEXITSTATUS(*command.wait_status) != kSshFailure ||
         std::ranges::all_of(split(command.said, '\n'), is_remark);
}

}  // namespace

ChildAgents::ChildAgents(os::Loop& loop, os::Signals& signals, TreeSetup setup, job::TreeNode& node,
                         os::Task on_change)
    : loop_(loop),
      node_(node),
      on_change_(std::move(on_change)),
      source_(AgentSource::make(loop, signals, std::move(setup), source_events())) {}

AgentSource::Events ChildAgents::source_events() {
  const auto pass_up = [this](wire::Message message) {
    tell([this, message = std::move(message)] { node_.pass_up(message); });
  };
  return {.arrived = [this](HostId id, std::unique_ptr<Link> link) { welcome(id, std::move(link)); },
          .failed = [this](HostId id, const Error& error) { report_not_started(id, error); },
          .command_ended = [this](HostId id) { report_if_gone(id); },
          .pass_up = pass_up,
          .changed = [this] { loop_.defer(on_change_); }};
}

// Null for one that has been dropped.
ChildAgents::Child* ChildAgents::find(HostId id) {
  const auto found = children_.find(id);
  return found == children_.end() ? nullptr : &found->second;
}

void ChildAgents::tell(os::Task news) {
  loop_.defer([this, news = std::move(news)] {
    news();
    on_change_();
  });
}

void ChildAgents::start(const IdSet& hosts) {
  const HostId id = hosts.first();
  Child& child = children_[id];
  child.hosts = hosts;
  child.timer = std::make_unique<os::Timer>(loop_, [this, id] { on_timer(id); });
  const TreeSetup& setup = source_->setup();
  const Duration longest = setup.settings.start_timeout / 3;
  child.latest_arrival = os::now() + longest;
  if (!setup.is_root) child.timer->start(std::min(kAgentPatience, longest));
  source_->request(hosts);
}

void ChildAgents::welcome(HostId id, std::unique_ptr<Link> link) {
  Child& child = children_.at(id);
  child.timer->stop();
  child.link = std::move(link);
  child.is_on_command = !os::Endpoint::local_end_of(child.link->fd());
  child.link->redirect({[this, id](wire::Envelope envelope) { on_message(id, std::move(envelope)); },
                        [this, id](const std::string& reason) { on_link_ended(id, reason); },
                        [this, id] { node_.heard_from(id); }});

  const TreeSetup& setup = source_->setup();
  wire::Welcome welcome{setup.settings, source_->target(id), {}, setup.is_root};
  for (const HostId host : child.hosts.ids()) {
    if (host != id) welcome.below.push_back(source_->target(host));
  }
  child.link->send({wire::kTree, std::move(welcome)});
  tell([this, id] { node_.child_linked(id); });
}

void ChildAgents::on_message(HostId id, wire::Envelope envelope) {
  const auto* wish = std::get_if<wire::DirectWish>(&envelope.message);
  if (wish == nullptr) return node_.receive(id, std::move(envelope));
  Child& child = children_.at(id);
  if (child.direct_port || !source_->setup().settings.allows_direct_links) return;
  child.direct_port = std::make_unique<DirectPort>(loop_, *child.link, *wish, [this, id] {
    source_->log(format("the link to {} is busy, and has moved from {} to a direct connection",
                        source_->target(id).name, source_->command_name()));
  });
}

void ChildAgents::send(HostId child, const wire::Envelope& envelope) {
  const Child* found = find(child);
  if (found != nullptr && found->link) found->link->send(envelope);
}

void ChildAgents::drop(HostId child) {
  auto entry = children_.extract(child);
  if (!entry) return;
  loop_.dispose(std::move(entry.mapped().direct_port));
  discard(loop_, std::move(entry.mapped().link));
  loop_.dispose(std::move(entry.mapped().timer));
  source_->forget(child);
}

bool ChildAgents::is_reachable(HostId child) {
  const Child* found = find(child);
  if (found == nullptr || !found->link || found->link_ended) return false;
  if (const std::optional<bool> is_sound = is_carrier_sound(found->link->fd(), {})) return *is_sound;
  return source_->is_connected(child);
}

// ---- Failing and ending ----

// A command that is still running usually exits now, and says why the link ended.
void ChildAgents::on_link_ended(HostId id, const std::string& reason) {
  Child& child = children_.at(id);
  child.link_ended = reason;
  if (source_->report_on(id).may_say_more) {
    child.timer->start(kTimeForLastWords);
  } else {
    report_if_gone(id);
  }
}

void ChildAgents::on_timer(HostId id) {
  const Child* child = find(id);
  if (child == nullptr) return;
  if (child->link) {
    report_if_gone(id);
  } else if (os::now() < child->latest_arrival && source_->has_reached(id)) {
    child->timer->start_at(child->latest_arrival);
  } else {
    report_not_started(id, source_->explain_delay(id));
  }
}

void ChildAgents::report_if_gone(HostId id) {
  const Child& child = children_.at(id);
  if (!child.link_ended) return;
  const AgentSource::CommandReport command = source_->report_on(id);
  std::string reason = format("its agent has gone ({})", *child.link_ended);
  if (command.wait_status)
    reason += format("; {} {}", source_->command_name(), os::wait_status_text(*command.wait_status));
  if (!command.said.empty()) reason += "\n" + command.said;
  const bool may_be_unaware = child.is_on_command && !has_seen_agent_end(command);
  tell([this, id, reason, may_be_unaware] { node_.child_gone(id, reason, may_be_unaware); });
}

void ChildAgents::report_not_started(HostId id, const Error& error) {
  Child* child = find(id);
  if (child == nullptr || child->has_failed) return;
  child->has_failed = true;
  tell([this, failure = failure_of(*child, error)] { node_.child_not_started(failure); });
}

wire::StartFailed ChildAgents::failure_of(const Child& child, Error error) {
  AgentSource::CommandReport command = source_->report_on(child.hosts.first());
  return {child.hosts, std::move(error), std::move(command.text), std::move(command.said)};
}

std::vector<wire::StartFailed> ChildAgents::stalled() {
  std::vector<wire::StartFailed> attempts;
  for (const auto& [id, child] : children_) {
    if (!child.link) attempts.push_back(failure_of(child, source_->explain_delay(id)));
  }
  if (attempts.empty()) return attempts;
  if (auto pending = source_->pending()) attempts.push_back(std::move(*pending));
  return attempts;
}

}  // namespace rankrun::links
