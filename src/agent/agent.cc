#include "agent/agent.h"

#include <algorithm>

#include "os/clock.h"
#include "os/host.h"

namespace rankrun::agent {
namespace {

// Children that take longer to leave have their links closed, which tells them the same.
constexpr Duration kTimeToShutDown = std::chrono::seconds(2);

job::TreePlace tree_place(const links::TreeSetup& setup, const std::optional<plan::HostFacts>& host,
                          bool is_below_front_end = false) {
  job::TreePlace place{.fanout = setup.settings.fanout,
                       .is_root = setup.is_root,
                       .lost_timeout = setup.settings.lost_timeout,
                       .is_below_front_end = is_below_front_end};
  if (host) place.own_host = host->id;
  if (!setup.is_root) {
    place.machine = os::machine_identity();
    place.system_name = os::host_name();
  }
  for (const plan::AgentTarget& target : setup.below) place.below.add(target.id);
  return place;
}

}  // namespace

Agent::Agent(os::Loop& loop, os::Signals& signals, links::TreeSetup setup,
             std::optional<plan::HostFacts> host, Parent parent)
    : loop_(loop),
      signals_(signals),
      host_(std::move(host)),
      parent_(std::move(parent)),
      is_root_(setup.is_root),
      node_(tree_place(setup, host_, parent_.is_front_end), *this),
      pmix_servers_(loop, signals, setup.settings.lost_timeout, [this] { review(); }),
      ticker_(loop, [this] { tick(); }),
      report_timer_(loop, [this] { node_.send_held_reports(); }),
      shutdown_timer_(loop, [this] {
        for (links::ChildAgents& batch : batches_) batch.kill_processes();
        parent_gone();
      }) {
  batches_.emplace_back(loop, signals, std::move(setup), node_, [this] { review(); });
}

// The latest, since a host that was behind a lost one may have been started again.
links::ChildAgents& Agent::batch_of(HostId host) {
  return *std::ranges::find_if(batches_.rbegin(), batches_.rend(),
                               [&](const links::ChildAgents& batch) { return batch.covers(host); });
}

bool Agent::is_reachable(job::LinkId link) {
  if (link != job::kParentLink) return batch_of(link).is_reachable(link);
  return parent_.is_reachable && parent_.is_reachable(node_.tick_interval() * job::kTicksForAcknowledgement);
}

void Agent::start_ticker() {
  ticker_.start(node_.tick_interval());
  ticker_started_at_ = os::uptime();
}

void Agent::restart_ticker() {
  if (ticker_.is_running()) start_ticker();
}

void Agent::extend(links::TreeSetup setup, std::optional<plan::HostFacts> host) {
  const job::TreePlace added = tree_place(setup, host);
  if (host) host_ = std::move(host);
  batches_.emplace_back(loop_, signals_, std::move(setup), node_, [this] { review(); });
  node_.grow(added.own_host, added.below, added.fanout);
  if (!ticker_.is_running()) start_ticker();
}

void Agent::start() {
  node_.start();
  if (!is_root_ || node_.has_children()) start_ticker();
}

void Agent::from_parent(wire::Envelope envelope) {
  // A job comes only once its agents are up, but the next spawn's may already be starting.
  if (std::holds_alternative<wire::Prepare>(envelope.message)) {
    for (links::ChildAgents& batch : batches_) {
      if (batch.stalled().empty()) batch.stop_receiving();
    }
  }
  node_.receive(job::kParentLink, std::move(envelope));
  if (node_.is_shutting_down()) loop_.defer([this] { review(); });
}

void Agent::parent_gone() {
  node_.parent_gone();
  loop_.defer([this] { review(); });
}

bool Agent::fail_jobs(const Error& error) {
  for (const auto& [key, job] : jobs_) job->logic().failed(std::nullopt, error);
  return !jobs_.empty();
}

void Agent::signal_jobs(int number) {
  for (const auto& [key, job] : jobs_) job->logic().receive(wire::Signal{number});
}

void Agent::report_for_jobs(const wire::Message& message) {
  for (const auto& [key, job] : jobs_) job->logic().report(message);
}

void Agent::send(job::LinkId link, wire::Envelope envelope) {
  if (link == job::kLocalLink) {
    loop_.defer([this, envelope = std::move(envelope)] { to_local_job(envelope); });
  } else if (link != job::kParentLink) {
    batch_of(link).send(link, envelope);
  } else if (const auto* redirect = std::get_if<wire::Redirect>(&envelope.message);
             redirect != nullptr && is_root_) {
    batch_of(redirect->host).redirect(*redirect);
  } else {
    parent_.send(std::move(envelope));
  }
}

void Agent::to_local_job(const wire::Envelope& envelope) {
  if (const auto* prepare = std::get_if<wire::Prepare>(&envelope.message)) {
    // The node's answers to this are deferred, so the job is not re-entered.
    const auto report = [this, key = envelope.job](wire::Message message) {
      node_.receive(job::kLocalLink, {key, std::move(message)});
    };
    jobs_[envelope.job] = std::make_unique<LocalJob>(
        loop_, signals_, pmix_servers_, prepare->spec, *host_, report,
        [this] { loop_.defer([this] { review(); }); }, prepare->spec->is_step() ? step_ : nullptr);
  }
  const auto job = jobs_.find(envelope.job);
  if (job == jobs_.end()) return;
  job->second->logic().receive(envelope.message);
  if (std::holds_alternative<wire::Start>(envelope.message)) renew_leases();
  if (std::holds_alternative<wire::Release>(envelope.message)) review();
}

void Agent::tick() {
  const auto due =
      std::min<int64_t>((os::uptime() - ticker_started_at_) / node_.tick_interval(), job::kStrictTicks);
  start_ticker();
  node_.tick(std::max(static_cast<int>(due) - 1, 0));
  if (node_.is_parent_silent()) parent_.is_silent();
  renew_leases();
  review();
}

void Agent::renew_leases() {
  const std::optional<Duration> lease = node_.lease();
  if (!lease) return;
  for (const auto& [key, job] : jobs_) job->renew_lease(*lease);
}

// Forgets the jobs that are over, and sees whether the agent is.
void Agent::review() {
  std::erase_if(jobs_, [](const auto& entry) { return entry.second->wind_up(); });
  if (!node_.is_shutting_down()) return;
  for (links::ChildAgents& batch : batches_) batch.stop_receiving();
  if (node_.has_children() || std::ranges::any_of(batches_, &links::ChildAgents::has_processes)) {
    if (!shutdown_timer_.is_running()) shutdown_timer_.start(kTimeToShutDown);
  } else if (jobs_.empty() && !pmix_servers_.has_processes() && !finished_) {
    finished_ = true;
    loop_.defer(parent_.finished);  // after the destructors that are waiting their turn
  }
}

}  // namespace rankrun::agent
