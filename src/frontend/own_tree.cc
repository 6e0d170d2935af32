#include "frontend/own_tree.h"

#include "cli/command_line.h"
#include "os/host.h"

namespace rankrun::frontend {
namespace {

links::TreeSetup with_log(links::TreeSetup setup, std::function<void(const std::string&)> log) {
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
      method_(plan.tree.settings.method),
      timer_(loop, [this] {
        start_->on_time(os::now());
        proceed();
      }) {
  if (plan.own_host) own_host_ = plan.own_host->id;
  std::ignore = os::own_executable();  // a spawn needs the path as it is now, before any new installation
}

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
      names_, request_.tree.start_timeout, static_cast<job::LaunchEffects&>(*this),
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
  if (const auto* up = std::get_if<wire::HostUp>(&envelope.message)) {
    up_.add(up->host);
    if (up->host != own_host_) machines_.add(*up);
  } else if (auto* output = std::get_if<wire::StarterOutput>(&envelope.message)) {
    if (!(*first_spec_)->only_inspect) events_.print(std::move(output->text));
    return;
  }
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
    const Result<bool> must_wait = start_agents_for(placing_.front());
    if (!must_wait) {
      events_.say(must_wait.error());
      refuse_first({must_wait.error()});
    } else if (*must_wait) {
      return;
    } else {
      loop_.defer([placing = std::move(placing_.front())] { placing.done(placing.spec); });
      placing_.pop_front();
    }
  }
}

// Returns whether any were missing.
Result<bool> OwnTree::start_agents_for(Placing& placing) {
  RANKRUN_TRY(settle_machines());
  RANKRUN_TRY(leave_aliases(placing));
  IdSet missing = placing.spec->layout.hosts();
  if (const IdSet bad = missing.common(unusable_); !bad.empty())
    return fail(names_.fold(bad) + " cannot be reached");
  missing.remove(up_);
  if (missing.empty()) return false;
  RANKRUN_TRY(start_more_agents(missing));
  return true;
}

// Draws the conclusions from where the latest agents have turned out to be.
Result<> OwnTree::settle_machines() {
  if (up_.size() > 1 && own_host_ && !std::exchange(is_own_host_on_roll_, true))
    machines_.add({*own_host_, os::machine_identity(), os::host_name()});
  if (!machines_.has_news()) return {};
  const auto misplaced = method_.misplacement_advice.empty() ? std::map<HostId, std::string>()
                                                             : machines_.take_misplaced(names_);
  // Slurm's nodes each have their own CPUs and limits, even where they share a machine.
  for (const auto& [alias, main] : machines_.settle(own_host_)) {
    if (method_.is_collective()) break;
    events_.log(format("{} is the same machine as {}, which takes its slots", names_[alias], names_[main]));
    names_.join(alias, main);
    if (book_) book_->join(alias, main);
  }
  for (const auto& [host, machine] : misplaced) unusable_.add(host);
  return misplaced.empty() ? Result<>() : fail(job::explain_misplacement(misplaced, names_, method_));
}

// Two agents on one machine would each take all its cores, and MPI libraries would use the same names for
// their shared memory. So the agent of an alias runs no ranks.
Result<> OwnTree::leave_aliases(Placing& placing) {
  const auto is_used = [&](const auto& alias) { return placing.spec->layout.hosts().contains(alias.first); };
  if (std::ranges::none_of(names_.main_hosts(), is_used)) return {};
  plan::JobSpec spec = *placing.spec;
  if (const auto held = shares_.extract(placing.key)) {
    book_->give_back(held.mapped());
    return place_in_slots(placing, std::move(spec));
  }
  set_layout(spec, spec.layout.with_hosts_moved(names_.main_hosts()), names_);
  first_spec_ = placing.spec = Shared(std::move(spec));
  return {};
}

Result<> OwnTree::start_more_agents(const IdSet& hosts) {
  const std::vector<HostId> ids = hosts.ids();
  cli::HostSource listed;
  for (const HostId id : ids) listed.known.push_back({names_[id], users_[id], 1, true});
  RANKRUN_ASSIGN(LaunchPlan more,
                 plan_for_all_slots(request_, {std::move(listed)}, (*first_spec_)->inherited.environment));
  for (plan::AgentTarget& target : more.tree.below) target.id = ids.at(target.id);
  if (more.own_host) own_host_ = more.own_host->id = ids.at(more.own_host->id);
  if (!more.tree.below.empty()) method_ = more.tree.settings.method;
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
  for (const auto& [alias, main] : names_.main_hosts()) slots[main] += std::exchange(slots[alias], 0);
  // No host has fewer slots than the first job has ranks there, so that children's slots come after theirs.
  for (const HostId host : first.layout.hosts().ids())
    slots[host] = std::max(slots[host], static_cast<uint32_t>(first.layout.ranks_on(host).size()));
  if (slots.size() == 1) slots[0] = std::max(slots[0], first.universe_size);  // unlisted, it has its CPUs
  book_.emplace(std::move(slots));
  for (const HostId host : first.layout.hosts().ids()) {
    book_->take({.requests = {{static_cast<uint32_t>(first.layout.ranks_on(host).size()), IdSet::of(host)}},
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

Result<> OwnTree::place_in_slots(Placing& placing, plan::JobSpec spec) {
  auto shares = find_room(placing.key, spec, placing.hosts);
  if (!shares) return fail(located("cannot spawn", shares.error()));
  set_layout(spec, layout_of(*shares), names_);
  spec.spawn_shares = std::move(*shares);
  placing.spec = Shared(std::move(spec));
  return {};
}

void OwnTree::place_spawned(wire::JobKey key, plan::JobSpec spec, const std::vector<std::string>& hosts,
                            Placed done) {
  Placing placing{.done = std::move(done), .key = key, .hosts = hosts};
  if (const auto placed = place_in_slots(placing, std::move(spec)); !placed) {
    events_.say(placed.error());
    loop_.defer([done = std::move(placing.done), cause = job::Cause{placed.error()}] {
      done(tl::unexpected(cause));
    });
    return;
  }
  placing_.push_back(std::move(placing));
  proceed();
}

}  // namespace rankrun::frontend
