#include "frontend/own_tree.h"

#include <algorithm>
#include <utility>

#include "links/join_desk.h"
#include "os/host.h"
#include "starters/support.h"

namespace rankrun::frontend {

OwnTree::OwnTree(os::Loop& loop, os::Signals& signals, const cli::Request& request, const TreePlan& plan)
    : loop_(loop),
      request_(request),
      hosts_(plan.hosts),
      names_(plan.names),
      join_desk_(plan.tree.join_desk),
      agent_(loop, signals, with_callbacks(plan.tree), plan.own_host,
             {.send = [this](wire::Envelope envelope) { receive(std::move(envelope)); },
              .finished = [this] { events_.down(); }}),
      method_(plan.tree.settings.method),
      timer_(loop, [this] {
        start_->on_time(os::now());
        proceed();
      }) {
  if (plan.own_host) own_host_ = plan.own_host->id;
  std::ignore = os::own_executable();  // a spawn needs the path as it is now, before any new installation
}

void OwnTree::shut_down(const wire::Verdict& verdict) {
  if (join_desk_) join_desk_->close({"", "", verdict.status});
  send({wire::kTree, wire::Shutdown{verdict}});
}

void OwnTree::send(wire::Envelope envelope) {
  if (std::holds_alternative<wire::Release>(envelope.message)) give_back_slots(envelope.job);
  loop_.defer([this, envelope = std::move(envelope)]() mutable { agent_.from_parent(std::move(envelope)); });
}

void OwnTree::receive(wire::Envelope envelope) {
  if (auto* output = std::get_if<wire::StarterOutput>(&envelope.message)) {
    if (!first_spec_->only_inspect) events_.print(std::move(output->text));
    return;
  }
  if (const auto* up = std::get_if<wire::HostsUp>(&envelope.message)) {
    for (const wire::HostUp& agent : up->agents) {
      up_.add(agent.host);
      if (agent.host != own_host_ && !on_roll_.contains(agent.host)) machines_.add(agent);
      on_roll_.add(agent.host);
    }
  }
  const auto* lost = std::get_if<wire::HostLost>(&envelope.message);
  if (lost != nullptr) {
    up_.remove(lost->all());
    // The next attempt starts new agents on the hosts that were only cut off.
    if (!join_desk_ || first_spec_->restarts == 0)
      unusable_.add(first_spec_->restarts > 0 ? IdSet::of(lost->host) : lost->all());
  }
  if (envelope.job == wire::kTree && start_) {
    start_->receive(envelope.message, os::now());
    loop_.defer([this] { proceed(); });
  }
  const bool is_news = lost != nullptr || std::holds_alternative<wire::Terminated>(envelope.message);
  if (envelope.job != wire::kTree || is_news) events_.message(std::move(envelope));
}

// ---- Starting agents ----

void OwnTree::start_all(Events events, std::function<void(std::optional<job::Cause>)> done) {
  Placed placed = [done = std::move(done)](const auto& outcome) {
    done(outcome ? std::nullopt : std::optional(outcome.error()));
  };
  start_first({.hosts = names_.all(), .done = std::move(placed)}, std::move(events));
}

void OwnTree::place_first(wire::JobKey /*key*/, Shared<plan::JobSpec> spec, Events events, Placed done) {
  first_spec_ = spec;
  IdSet hosts = spec->layout.hosts();
  hosts.add(spec->spares);
  start_first({spec, hosts, std::move(done)}, std::move(events));
}

void OwnTree::place_again(wire::JobKey /*key*/, Shared<plan::JobSpec> spec, Placed done) {
  if (!spec->is_spare_check) {
    first_spec_ = spec;
    book_.reset();
    shares_.clear();
    for (const HostId host : spec->layout.hosts().ids()) {
      plan::InventoryHost& entry = hosts_.inventory.hosts[host];
      if (entry.capacity == 0) entry.capacity = entry.slots;  // it was a spare
    }
  }
  queue_.push_back(
      {.spec = spec, .hosts = spec->layout.hosts(), .done = std::move(done), .is_restart = true});
  proceed();
}

void OwnTree::start_first(QueuedJob job, Events events) {
  events_ = std::move(events);
  if (join_desk_) join_desk_->events.refused = events_.say;
  await(job.hosts);
  queue_.push_back(std::move(job));
  agent_.start();
}

links::TreeSetup OwnTree::with_callbacks(links::TreeSetup setup) {
  setup.log = [this](const std::string& text) { events_.log(text); };
  setup.on_late_login = [this] {
    if (start_) start_->restart_time_limit(os::now());
  };
  setup.join_desk = join_desk_;
  setup.on_renamed = [this](HostId host, const std::string& name) {
    events_.say({format("{} has joined in the place of {}", name, names_[host])});
    names_.rename(host, name);
    hosts_.inventory.hosts.at(host).name = name;
  };
  if (join_desk_) setup.settings.fanout = kMaxHosts;  // only this host has an address that the others know
  return setup;
}

void OwnTree::await(const IdSet& hosts) {
  start_cause_.reset();
  start_ = std::make_unique<job::TreeStart>(
      names_, request_.tree.start_timeout, static_cast<job::LaunchEffects&>(*this),
      [this] { return agent_.stalled(); }, os::now(), hosts);
  timer_.start_at(start_->deadline());
}

void OwnTree::say(const Error& note) {
  if (!start_cause_) start_cause_ = job::Cause{note, job::Cause::Kind::kStart};
  events_.say(note);
}

// Hands over the queue's jobs in order, up to the first that must wait for agents.
void OwnTree::proceed() {
  if (start_ && !start_->result()) {
    timer_.start_at(start_->deadline());
    return;
  }
  if (start_) finish_start();
  while (!queue_.empty()) {
    const Result<bool> must_wait = start_agents_for(queue_.front());
    if (!must_wait) {
      events_.say(must_wait.error());
      refuse_first({must_wait.error()});
    } else if (*must_wait) {
      return;
    } else {
      loop_.defer([job = std::move(queue_.front())] { job.done(job.spec); });
      queue_.pop_front();
    }
  }
}

void OwnTree::finish_start() {
  const bool has_failed = start_->result() != 0;
  start_ = nullptr;
  timer_.stop();
  if (!has_failed) return;
  IdSet missing = queue_.front().hosts;
  missing.remove(up_);
  unusable_.add(missing);
  if (queue_.front().is_restart) {
    for (const HostId host : missing.ids())
      events_.message(
          {wire::kTree,
           wire::HostLost{.host = host, .reason = "its agent cannot be started", .takes_behind = true}});
  }
  refuse_first(start_cause_.value_or(job::Cause{}));
}

// Returns whether any were missing.
Result<bool> OwnTree::start_agents_for(QueuedJob& job) {
  RANKRUN_TRY(settle_machines());
  RANKRUN_TRY(leave_aliases(job));
  if (const IdSet bad = job.hosts.common(unusable_); !bad.empty())
    return fail(names_.fold(bad) + " cannot be reached");
  IdSet missing = job.hosts;
  missing.remove(up_);
  if (missing.empty() && job.is_restart && join_desk_) {
    plan::JobSpec renamed = *job.spec;
    job::set_layout(renamed, renamed.layout, names_);
    job.spec = Shared(std::move(renamed));
  }
  if (missing.empty()) return false;
  RANKRUN_TRY(start_more_agents(missing, job.is_restart));
  return true;
}

Result<> OwnTree::start_more_agents(const IdSet& hosts, bool is_restart) {
  RANKRUN_ASSIGN(AgentPlan more, plan_agents(hosts_, hosts, request_.tree, method_.command));
  if (more.own_host) own_host_ = more.own_host->id;
  if (!more.tree.below.empty()) method_ = more.tree.settings.method;
  await(hosts);
  if (is_restart) {
    // Any of them may be down, and must not keep another from starting.
    more.tree.settings.fanout = kMaxHosts;
    start_->wait_for_each();
  }
  agent_.extend(with_callbacks(std::move(more.tree)), std::move(more.own_host));
  return {};
}

void OwnTree::cancel(const job::Cause& cause) {
  retries_.cancel();
  if (start_) {
    // Once a job runs, it is that job which tells the cause.
    const bool is_spawn = !queue_.front().spec->parent_id.empty();
    start_->cancel(is_spawn ? Error{"a spawn was given up", "", cause.status} : Error(cause));
  }
  start_ = nullptr;
  timer_.stop();
  while (!queue_.empty()) refuse_first(cause);
}

void OwnTree::refuse_first(const job::Cause& cause) {
  loop_.defer([done = std::move(queue_.front().done), cause] { done(tl::unexpected(cause)); });
  queue_.pop_front();
}

// ---- Hosts that are one machine ----

// Draws the conclusions from where the latest agents have turned out to be.
Result<> OwnTree::settle_machines() {
  if (up_.size() > 1 && own_host_ && !is_own_host_on_roll_) {
    is_own_host_on_roll_ = true;
    machines_.add({*own_host_, os::machine_identity(), os::host_name()});
  }
  if (!machines_.has_news()) return {};

  std::map<HostId, std::string> misplaced;
  if (!method_.misplacement_advice.empty()) misplaced = machines_.take_misplaced(names_);
  std::map<HostId, HostId> aliases = machines_.settle(own_host_);
  // Slurm's nodes each have their own CPUs and limits, even where they share a machine.
  if (method_.is_collective()) aliases.clear();
  for (const auto& [alias, main] : aliases) {
    events_.log(format("{} is the same machine as {}, which takes its slots", names_[alias], names_[main]));
    names_.join(alias, main);
    if (book_) book_->join(alias, main);
  }
  if (misplaced.empty()) return {};
  for (const auto& [host, machine] : misplaced) unusable_.add(host);
  return fail(job::explain_misplacement(misplaced, names_, method_));
}

// Two agents on one machine would each take all its cores, and MPI libraries would use the same names for
// their shared memory. So the agent of an alias runs no ranks.
Result<> OwnTree::leave_aliases(QueuedJob& job) {
  const auto is_used = [&](const auto& alias) { return job.spec->layout.hosts().contains(alias.first); };
  if (std::ranges::none_of(names_.main_hosts(), is_used)) return {};
  plan::JobSpec spec = *job.spec;
  if (shares_.contains(job.key)) {
    give_back_slots(job.key);
    return place_in_slots(job, std::move(spec));
  }
  job::set_layout(spec, spec.layout.with_hosts_moved(names_.main_hosts()), names_);
  job.hosts = spec.layout.hosts();
  job.spec = Shared(std::move(spec));
  if (!job.spec->is_spare_check) first_spec_ = job.spec;
  return {};
}

// ---- The slots of spawns ----

Result<> OwnTree::add_hosts(const std::vector<plan::Host>& hosts) {
  std::vector<plan::Host> unknown = hosts;
  std::erase_if(unknown, [&](const plan::Host& host) { return host_named(host.name, names_).has_value(); });
  if (unknown.empty()) return {};
  // A launch on this machine alone now needs ssh, and one in an allocation must keep to that.
  RANKRUN_ASSIGN(starters::Choice starter, hosts_.starter->with_more_hosts(unknown, request_.starter));
  RANKRUN_ASSIGN(const plan::Inventory larger, starter.inventory());
  hosts_.starter = std::make_shared<const starters::Choice>(std::move(starter));
  for (const plan::InventoryHost& host : larger.hosts) {
    const auto is_wanted = [&](const plan::Host& each) {
      return starters::is_same_host(each.name, host.name);
    };
    if (std::ranges::none_of(unknown, is_wanted) || host_named(host.name, names_)) continue;
    hosts_.inventory.hosts.push_back(host);
    names_.add(host.name);
    if (book_) book_->add_host(host.capacity);
  }
  return {};
}

void OwnTree::place_spawned(wire::JobKey key, plan::JobSpec spec, const std::vector<std::string>& hosts,
                            Placed done) {
  QueuedJob job{.done = std::move(done), .key = key, .host_lists = hosts};
  const Result<> placed = place_in_slots(job, spec);
  if (placed) {
    retries_.note_granted(key);
  } else {
    const auto again = [this, key, spec = std::move(spec), hosts, done = job.done] {
      place_spawned(key, spec, hosts, done);
    };
    const bool is_postponed = !first_spec_->scheduler.empty() && retries_.try_later(key, again);
    if (is_postponed) return;
    events_.say(placed.error());
    loop_.defer(
        [done = std::move(job.done), cause = job::Cause{placed.error()}] { done(tl::unexpected(cause)); });
    return;
  }
  queue_.push_back(std::move(job));
  proceed();
}

Result<> OwnTree::place_in_slots(QueuedJob& job, plan::JobSpec spec) {
  auto shares = take_slots(job, spec);
  if (!shares) return fail(located("cannot spawn", shares.error()));
  job::set_layout(spec, layout_of(*shares), names_);
  spec.spawn_shares = std::move(*shares);
  job.hosts = spec.layout.hosts();
  job.spec = Shared(std::move(spec));
  return {};
}

Result<job::SlotBook::Shares> OwnTree::take_slots(const QueuedJob& job, const plan::JobSpec& spec) {
  if (!book_) open_slot_book();
  for (const HostId host : unusable_.ids()) book_->remove_host(host);
  RANKRUN_ASSIGN(plan::SlotClaim claim, claim_of_spawn(spec, job.host_lists, names_, names_.all()));
  // A replacement for a dead rank finds that one's slot still taken.
  claim.may_oversubscribe = request_.oversubscribe || request_.rounds || spec.scheduler.empty() ||
                            spec.tolerance == plan::Tolerance::kUlfm;
  claim.spreads = spreads_ranks(request_);
  const auto shares = book_->take(claim);
  if (!shares && claim.may_oversubscribe) return fail("its hosts cannot be reached");
  if (!shares)
    return fail(format("the allocation has too few slots free ({})", book_->free_count()),
                "Start fewer ranks at first with -n, or add --oversubscribe.");
  shares_[job.key] = *shares;
  return *shares;
}

void OwnTree::give_back_slots(wire::JobKey key) {
  const auto held = shares_.extract(key);
  if (held) book_->give_back(held.mapped());
}

void OwnTree::open_slot_book() {
  std::vector<uint32_t> slots = hosts_.inventory.capacities();
  for (const auto& [alias, main] : names_.main_hosts()) {
    slots[main] += slots[alias];
    slots[alias] = 0;
  }
  plan::SlotClaim first_job;
  const plan::Layout& layout = first_spec_->layout;
  for (const HostId host : layout.hosts().ids()) {
    const auto ranks = static_cast<uint32_t>(layout.ranks_on(host).size());
    // No host has fewer slots than the first job has ranks there, so that children's slots come after theirs.
    slots[host] = std::max(slots[host], ranks);
    first_job.requests.push_back({ranks, IdSet::of(host)});
  }
  book_.emplace(std::move(slots));
  book_->take(first_job);
}

}  // namespace rankrun::frontend
