#include "job/tree_start.h"

#include <algorithm>

#include "job/exit_rule.h"

namespace rankrun::job {
namespace {

// After one host fails, others that fail for the same reason get this long to join its message.
constexpr Duration kTimeToCollectFailures = std::chrono::seconds(1);
constexpr size_t kMaxFailureGroups = 5;

// Names and addresses differ mostly in their digits, which do not make two complaints different.
std::string gist_of(const wire::StartFailed& failure, const std::string& host) {
  std::string said = failure.said;
  for (size_t at = said.find(host); at != std::string::npos; at = said.find(host, at))
    said.erase(at, host.size());
  std::erase_if(said, [](char c) { return c >= '0' && c <= '9'; });
  return failure.error.message + said;
}

}  // namespace

TreeStart::TreeStart(const HostNames& names, Duration timeout, LaunchEffects& effects, Stalled stalled,
                     Instant now, std::optional<IdSet> hosts)
    : names_(names),
      timeout_(timeout),
      effects_(effects),
      stalled_(std::move(stalled)),
      notice_(effects),
      give_up_at_(now + timeout),
      awaited_(hosts ? std::move(*hosts) : names.all()) {
  notice_.begin(now);
}

void TreeStart::receive(const wire::Message& message, Instant now) {
  if (result_) return;
  if (const auto* up = std::get_if<wire::HostsUp>(&message)) {
    for (const wire::HostUp& agent : up->agents) awaited_.remove(agent.host);
  } else if (const auto* failure = std::get_if<wire::StartFailed>(&message)) {
    awaited_.remove(failure->hosts);
    failures_.push_back(*failure);
    if (!waits_for_each_) give_up_at_ = std::min(give_up_at_, now + kTimeToCollectFailures);
  } else if (const auto* lost = std::get_if<wire::HostLost>(&message); lost != nullptr && !waits_for_each_) {
    conclude(kStatusOwnFailure);
    effects_.say(explain_loss(*lost, names_));
    return;
  }
  if (awaited_.empty()) conclude(failures_.empty() ? 0 : kStatusOwnFailure);
}

// The awaited hosts, less those that only wait their turn behind another.
IdSet TreeStart::blocking_hosts() const {
  IdSet hosts = awaited_;
  for (wire::StartFailed& attempt : stalled_()) {
    if (attempt.is_pending) return attempt.hosts;
    attempt.hosts.remove(attempt.hosts.first());
    hosts.remove(attempt.hosts);
  }
  return hosts;
}

std::optional<Instant> TreeStart::deadline() const {
  return result_ ? std::nullopt : earlier(give_up_at_, notice_.deadline());
}

void TreeStart::restart_time_limit(Instant now) {
  if (failures_.empty()) give_up_at_ = now + timeout_;
}

// The time limit runs from when the scheduler is seen to have started every agent. Until then, this returns
// what is being waited for.
std::string TreeStart::follow_scheduler(Instant now) {
  if (!failures_.empty()) return "";
  const std::vector<wire::StartFailed> attempts = stalled_();
  const auto pending = std::ranges::find_if(attempts, &wire::StartFailed::is_pending);
  const bool is_pending = pending != attempts.end();
  if (was_pending_ || is_pending) restart_time_limit(now);
  was_pending_ = is_pending;
  if (!is_pending) return "";
  return format("{} on {}; {}", pending->error.message, names_.fold(pending->hosts), pending->error.advice);
}

void TreeStart::on_time(Instant now) {
  if (result_) return;
  const std::string pending = follow_scheduler(now);
  if (now < give_up_at_) {
    if (has_passed(notice_.deadline(), now))
      notice_.show(now, pending.empty() ? "rankrun to start on " + names_.fold(blocking_hosts()) : pending);
    return;
  }
  IdSet unexplained = blocking_hosts();
  if (failures_.empty()) {
    failures_ = stalled_();
    for (wire::StartFailed& failure : failures_) {
      failure.error.message += format(" within {} (--start-timeout)", seconds_text(timeout_));
      unexplained.remove(failure.hosts);
    }
  }
  conclude(kStatusOwnFailure);
  if (!unexplained.empty()) effects_.say({format("no answer had come from {}", names_.fold(unexplained))});
}

void TreeStart::cancel(const Error& cause) {
  if (result_) return;
  conclude(cause.status);
  effects_.say({cause.message, format("It was still starting on {}.", names_.fold(blocking_hosts()))});
}

void TreeStart::conclude(int status) {
  result_ = status;
  notice_.end();
  say_failures();
}

void TreeStart::say_failures() {
  struct Group {
    IdSet hosts;
    const wire::StartFailed* example = nullptr;
  };
  std::ranges::sort(failures_, {}, &wire::StartFailed::hosts);
  std::map<std::string, Group> groups;
  for (const wire::StartFailed& failure : failures_) {
    Group& group = groups[gist_of(failure, names_[failure.hosts.first()])];
    group.hosts.add(failure.hosts.first());
    if (group.example == nullptr) group.example = &failure;
  }
  IdSet unshown;
  size_t shown = 0;
  for (const auto& [gist, group] : groups) {
    if (shown == kMaxFailureGroups) {
      unshown.add(group.hosts);
      continue;
    }
    ++shown;
    const wire::StartFailed& example = *group.example;
    std::string text = format("cannot start on {}: {}", names_.fold(group.hosts), example.error.message);
    if (!example.command.empty()) text += "\ncommand: " + example.command;
    if (!example.said.empty()) text += "\nit said: " + join(split(example.said, '\n'), "\n         ");
    effects_.say({text, example.error.advice});
  }
  if (!unshown.empty()) effects_.say({format("cannot start on {} either", names_.fold(unshown))});
}

}  // namespace rankrun::job
