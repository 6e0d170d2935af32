#include "frontend/own_tree.h"

#include "cli/command_line.h"

namespace rankrun::frontend {
namespace {

agent::TreeSetup with_log(agent::TreeSetup setup, std::function<void(const std::string&)> log) {
  setup.log = std::move(log);
  return setup;
}

}  // namespace

Result<LaunchPlan> plan_for_all_slots(const cli::Request& request, std::vector<cli::HostSource> hosts,
                                      const Environment& caller) {
  RANKRUN_ASSIGN(cli::Request whole,
                 cli::parse_command_line("rankrun", {"--stdin=none", "--wdir=/", "true"}, caller));
  whole.hosts = std::move(hosts);
  whole.starter = request.starter;
  whole.ssh_command = request.ssh_command;
  whole.tree = request.tree;
  whole.oversubscribe = true;
  std::vector<std::string> notes;
  return make_launch_plan(whole, caller, notes);
}

OwnTree::OwnTree(os::Loop& loop, os::Signals& signals, const cli::Request& request, const LaunchPlan& plan)
    : loop_(loop),
      request_(request),
      names_(plan.names),
      agent_(loop, signals, with_log(plan.tree, [this](const std::string& text) { events_.log(text); }),
             plan.own_host,
             {.send = [this](wire::Envelope envelope) { receive(std::move(envelope)); },
              .finished = [this] { events_.down(); }}),
      timer_(loop, [this] {
        start_->on_time(os::now());
        proceed();
      }) {}

void OwnTree::place_first(wire::JobKey /*key*/, Shared<plan::JobSpec> spec, Events events, Placed done) {
  events_ = std::move(events);
  first_spec_ = spec;
  placing_.push_back({spec, std::move(done)});
  await(spec->layout.hosts());
  agent_.start();
}

void OwnTree::await(const IdSet& hosts) {
  start_cause_.reset();
  start_ = std::make_unique<job::TreeStart>(
      names_, request_.tree.start_timeout, static_cast<job::Console&>(*this),
      [this] { return agent_.stalled(); }, os::now(), hosts);
  timer_.start_at(start_->deadline());
}

void OwnTree::say(const Error& note) {
  if (!start_cause_) start_cause_ = job::Cause{note, "start"};
  events_.say(note);
}

void OwnTree::send(wire::Envelope envelope) {
  if (const auto held = std::holds_alternative<wire::Release>(envelope.message)
                            ? shares_.extract(envelope.job)
                            : decltype(shares_)::node_type()) {
    book_->give_back(held.mapped());
  }
  loop_.defer([this, envelope = std::move(envelope)]() mutable { agent_.from_parent(std::move(envelope)); });
}

void OwnTree::receive(wire::Envelope envelope) {
  const auto* lost = std::get_if<wire::HostLost>(&envelope.message);
  if (const auto* up = std::get_if<wire::HostUp>(&envelope.message)) up_.add(up->host);
  if (lost != nullptr) {
    unusable_.add(lost->host);
    unusable_.add(lost->behind);
  }
  if (envelope.job == wire::kTree && start_) {
    start_->receive(envelope.message, os::now());
    loop_.defer([this] { proceed(); });
  }
  if (envelope.job != wire::kTree || lost != nullptr) events_.message(std::move(envelope));
}

void OwnTree::cancel(const job::Cause& cause) {
  // Once a job runs, it is that job which tells the cause.
  if (start_ && !placing_.front().spec->parent_id.empty()) {
    start_->cancel({"a spawn was given up", "", cause.status});
  } else if (start_) {
    start_->cancel(cause);
  }
  start_ = nullptr;
  timer_.stop();
  while (!placing_.empty()) refuse_first(cause);
}

void OwnTree::refuse_first(const job::Cause& cause) {
  loop_.defer([done = std::move(placing_.front().done), cause] { done(tl::unexpected(cause)); });
  placing_.pop_front();
}

// One job's agents are started at a time.
void OwnTree::proceed() {
  if (start_ && !start_->result()) {
    timer_.start_at(start_->deadline());
    return;
  }
  timer_.stop();
  if (const auto ended = std::move(start_); ended && ended->result() != 0) {
    IdSet missing = placing_.front().spec->layout.hosts();
    missing.remove(up_);
    unusable_.add(missing);
    refuse_first(start_cause_.value_or(job::Cause{}));
  }
  while (!placing_.empty()) {
    IdSet missing = placing_.front().spec->layout.hosts();
    const IdSet bad = missing.common(unusable_);
    missing.remove(up_);
    const Result<> started = !bad.empty()      ? fail(names_.fold(bad) + " cannot be reached")
                             : missing.empty() ? Result<>()
                                               : start_more_agents(missing);
    if (!started) {
      events_.say(started.error());
      refuse_first({started.error()});
    } else if (missing.empty()) {
      loop_.defer([placing = std::move(placing_.front())] { placing.done(placing.spec); });
      placing_.pop_front();
    } else {
      return;
    }
  }
}

Result<> OwnTree::start_more_agents(const IdSet& hosts) {
  const std::vector<HostId> ids = hosts.ids();
  cli::HostSource listed;
  for (const HostId id : ids) listed.known.push_back({names_[id], users_[id], 1, true});
  RANKRUN_ASSIGN(LaunchPlan more,
                 plan_for_all_slots(request_, {std::move(listed)}, (*first_spec_)->inherited.environment));
  for (plan::AgentTarget& target : more.tree.below) target.id = ids.at(target.id);
  if (more.own_host) more.own_host->id = ids.at(more.own_host->id);
  await(hosts);
  agent_.extend(with_log(std::move(more.tree), events_.log), std::move(more.own_host));
  return {};
}

Result<> OwnTree::open_slot_book() {
  if (book_) return {};
  const plan::JobSpec& first = **first_spec_;
  RANKRUN_ASSIGN(const LaunchPlan all,
                 plan_for_all_slots(request_, request_.hosts, first.inherited.environment));
  std::map<std::string, HostId> ids;
  for (HostId id = 0; id < names_.size(); ++id) ids[names_[id]] = id;
  std::vector<uint32_t> slots(names_.size(), 1);
  for (HostId listed = 0; listed < all.names.size(); ++listed) {
    const auto [known, is_new] = ids.try_emplace(all.names[listed], static_cast<HostId>(names_.size()));
    if (is_new) names_.add(all.names[listed]);
    slots.resize(names_.size());
    slots[known->second] = static_cast<uint32_t>(all.spec->layout.ranks_on(listed).size());
  }
  for (const plan::AgentTarget& target : all.tree.below) {
    if (!target.user.empty()) users_[ids.at(target.name)] = target.user;
  }
  // No host has fewer slots than the first job has ranks there, so that children's slots come after theirs.
  for (const HostId host : first.layout.hosts().ids())
    slots[host] = std::max(slots[host], static_cast<uint32_t>(first.layout.ranks_on(host).size()));
  if (slots.size() == 1) slots[0] = std::max(slots[0], first.universe_size);  // unlisted, it has its CPUs
  book_.emplace(std::move(slots));
  for (const HostId host : first.layout.hosts().ids()) {
    book_->take({.wishes = {{static_cast<uint32_t>(first.layout.ranks_on(host).size()), IdSet::of(host)}},
                 .may_oversubscribe = true});
  }
  return {};
}

Result<job::SlotBook::Shares> OwnTree::find_room(wire::JobKey key, const plan::JobSpec& spec,
                                                 const std::vector<std::string>& hosts) {
  RANKRUN_TRY(open_slot_book());
  for (const HostId host : unusable_.ids()) book_->remove_host(host);
  RANKRUN_ASSIGN(plan::SlotClaim claim, claim_of_spawn(spec, hosts, names_));
  claim.may_oversubscribe = request_.oversubscribe || spec.scheduler.empty();
  claim.spreads = spreads_ranks(request_);
  const auto shares = book_->take(claim);
  if (!shares && claim.may_oversubscribe) return fail("its hosts cannot be reached");
  if (!shares)
    return fail(format("the allocation has too few slots free ({})", book_->free_count()),
                "Start fewer ranks at first with -n, or add --oversubscribe.");
  return shares_[key] = *shares;
}

void OwnTree::place_spawned(wire::JobKey key, plan::JobSpec spec, const std::vector<std::string>& hosts,
                            Placed done) {
  auto shares = find_room(key, spec, hosts);
  if (!shares) {
    events_.say(located("cannot spawn", shares.error()));
    loop_.defer(
        [done = std::move(done), cause = job::Cause{shares.error()}] { done(tl::unexpected(cause)); });
    return;
  }
  set_layout(spec, layout_of(*shares), names_);
  spec.spawn_shares = std::move(*shares);
  placing_.push_back({Shared(std::move(spec)), std::move(done)});
  proceed();
}

}  // namespace rankrun::frontend
