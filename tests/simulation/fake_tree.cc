#include "simulation/fake_tree.h"

namespace rankrun::simulation {
namespace {

constexpr Duration kLongestSpawnPlacing{40};
constexpr Duration kTimeToStartAgain{50};  // longer than any login

}  // namespace

// ---- A launch's own agents ----

FakeOwnTree::FakeOwnTree(World& world, Agents& agents, const job::HostNames& names)
    : world_(world),
      agent_(world, agents, world.scenario.front_end_is_host ? std::optional<HostId>(0) : std::nullopt,
             IdSet::between(world.scenario.front_end_is_host ? 1 : 0, names.size()),
             {.receive = [this](wire::Envelope envelope) { receive(std::move(envelope)); },
              .finished = [this] { events_.down(); }}),
      start_(make_tree_start(world.scenario, names, *this, [this] { return agent_.stalled(); })),
      timer_(world, agent_.process(), [this] {
        start_.on_time(world_.now());
        follow_start();
      }) {}

void FakeOwnTree::place_first(const Shared<plan::JobSpec>& spec, Events events) {
  events_ = std::move(events);
  unplaced_ = spec;
  timer_.start_at(start_.deadline());
  agent_.start();
}

void FakeOwnTree::follow_start() {
  timer_.start_at(start_.deadline());
  if (!unplaced_ || !start_.result()) return;
  job::Placement placement = *unplaced_;
  unplaced_.reset();
  if (start_.result() != 0)
    placement = tl::unexpected(job::Cause{{"", "", *start_.result()}, job::Cause::Kind::kStart});
  // At once: a loss that arrives in the same instant must find the job placed.
  events_.placed(job::kFirstJob, placement);
}

void FakeOwnTree::place_spawned(wire::JobKey key, const Shared<plan::JobSpec>& spec) {
  world_.after(world_.dice.up_to(kLongestSpawnPlacing), process(), [this, key, spec] {
    job::Placement placement = spec;
    if (spec->layout.hosts().overlaps(lost_))
      placement = tl::unexpected(job::Cause{{"its hosts cannot be reached"}});
    events_.placed(key, placement);
  });
}

void FakeOwnTree::place_again(wire::JobKey key, const Shared<plan::JobSpec>& spec) {
  const IdSet missing = cut_off_.common(spec->layout.hosts());
  cut_off_.remove(missing);
  agent_.start_again(missing);
  world_.after(missing.empty() ? Duration(0) : kTimeToStartAgain, process(),
               [this, key, spec] { events_.placed(key, spec); });
}

void FakeOwnTree::cancel(const job::Cause& cause) {
  start_.cancel(cause);
  world_.after(Duration(0), process(), [this] { follow_start(); });
}

void FakeOwnTree::send(wire::Envelope envelope) {
  world_.after(Duration(0), process(),
               [this, envelope = std::move(envelope)]() mutable { agent_.from_parent(std::move(envelope)); });
}

void FakeOwnTree::receive(wire::Envelope envelope) {
  if (const auto* lost = std::get_if<wire::HostLost>(&envelope.message)) {
    lost_.add(lost->all());
    cut_off_.add(lost->behind);
  }
  if (unplaced_) {
    start_.receive(envelope.message, world_.now());
    follow_start();
  } else {
    events_.message(std::move(envelope));
  }
}

// ---- The pool ----

FakePool::FakePool(World& world, Agents& agents, const job::HostNames& names)
    : world_(world),
      tree_(world, agents, names),
      scheduler_(
          std::vector<uint32_t>(names.size(), *world.scenario.pool_slots),
          {[this](uint64_t client, wire::Envelope envelope) { to_client(client, std::move(envelope)); },
           [this](wire::Envelope envelope) { tree_.send(std::move(envelope)); }}) {}

void FakePool::start() {
  tree_.place_first(
      {}, {.message = [this](wire::Envelope envelope) { scheduler_.from_tree(std::move(envelope)); },
           .placed = [this](wire::JobKey, const job::Placement& placement) { on_agents_up(placement); },
           .say = [](const Error&) {},
           .down = [this] { tree_.die(); }});
}

FakeTree& FakePool::add_client() { return clients_.emplace_back(*this, clients_.size()); }

void FakePool::on_agents_up(const job::Placement& placement) {
  if (placement) {
    is_open_ = true;
    for (const Task& task : early_tasks_) task();
    return;
  }
  for (size_t client = 0; client < clients_.size(); ++client)
    to_client(client, {job::kFirstJob, wire::ClaimAnswer{Error{"the pool could not start"}}});
  tree_.shut_down();
}

void FakePool::when_open(Task task) {
  world_.after(Duration(0), process(), [this, task = std::move(task)] {
    if (is_open_) {
      task();
    } else {
      early_tasks_.push_back(task);
    }
  });
}

void FakePool::to_client(size_t client, wire::Envelope envelope) {
  world_.after(Duration(0), clients_[client].process(),
               [this, client, envelope = std::move(envelope)]() mutable {
                 clients_[client].receive(std::move(envelope));
               });
}

// ---- A launch under it ----

void FakePool::Client::place_first(const Shared<plan::JobSpec>& spec, Events events) {
  events_ = std::move(events);
  place_spawned(job::kFirstJob, spec);
}

void FakePool::Client::place_spawned(wire::JobKey key, const Shared<plan::JobSpec>& spec) {
  plan::SlotClaim claim{.may_wait = key == job::kFirstJob};
  for (const HostId host : spec->layout.hosts().ids())
    claim.requests.push_back(
        {static_cast<uint32_t>(spec->layout.ranks_on(host).size()), IdSet::of(host), true});
  placing_.emplace(key, spec);
  send({key, std::move(claim)});
}

void FakePool::Client::cancel(const job::Cause& cause) {
  for (const auto& entry : placing_) {
    events_.say(cause);
    pool_.world_.after(Duration(0), process_,
                       [this, key = entry.first, cause] { events_.placed(key, tl::unexpected(cause)); });
  }
  placing_.clear();
}

void FakePool::Client::send(wire::Envelope envelope) {
  if (is_linked_)
    pool_.when_open([this, envelope = std::move(envelope)] { pool_.scheduler_.from_client(id_, envelope); });
}

void FakePool::Client::receive(wire::Envelope envelope) {
  if (!is_linked_) return;
  const auto* answer = std::get_if<wire::ClaimAnswer>(&envelope.message);
  if (answer == nullptr) {
    events_.message(std::move(envelope));
    return;
  }
  const auto entry = placing_.extract(envelope.job);
  if (!entry) return;
  job::Placement placement = entry.mapped();
  if (answer->refusal) {
    events_.say(*answer->refusal);
    placement = tl::unexpected(job::Cause{*answer->refusal});
  }
  events_.placed(envelope.job, placement);
}

void FakePool::Client::close_link() {
  if (!is_linked_) return;
  is_linked_ = false;
  pool_.when_open([this] {
    pool_.scheduler_.client_gone(id_);
    ++pool_.clients_gone_;
    if (pool_.clients_gone_ == pool_.clients_.size()) pool_.tree_.shut_down();
  });
}

void FakePool::Client::shut_down() {
  close_link();
  pool_.world_.after(Duration(0), process_, events_.down);
}

void FakePool::Client::die() {
  process_.is_dead = true;
  close_link();
}

}  // namespace rankrun::simulation
