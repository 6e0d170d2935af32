#include "simulation/fake_agent.h"

#include <algorithm>

#include "wire/codec.h"

namespace rankrun::simulation {
namespace {

constexpr Duration kAgentPatience = std::chrono::seconds(4);
constexpr Duration kTimeToShutDown = std::chrono::seconds(2);
constexpr Duration kLongestLogin{40};

// A fence's data is counted without copying it for each of 10,000 links.
size_t encoded_size(const wire::Envelope& envelope) {
  const auto* fence = std::get_if<wire::Fence>(&envelope.message);
  if (fence == nullptr) return wire::encode(envelope).size();
  return wire::encode({envelope.job, wire::Fence{fence->protocol, fence->ranks}}).size() +
         fence->data->size();
}

int64_t output_cost(const wire::Envelope& envelope) {
  const auto* output = std::get_if<wire::Output>(&envelope.message);
  return output == nullptr ? 0 : job::cost_of(*output);
}

wire::Welcome welcome_for(const IdSet& hosts) {
  wire::Welcome welcome;
  for (const HostId id : hosts.ids()) {
    const std::string name = format("n{}", id);
    (id == hosts.first() ? welcome.self : welcome.below.emplace_back()) = {id, name, "", name};
  }
  return welcome;
}

}  // namespace

FakeAgent::FakeAgent(World& world, Agents& agents, std::optional<HostId> host, IdSet below,
                     FrontEnd front_end)
    : world_(world),
      agents_(agents),
      host_(host),
      front_end_(std::move(front_end)),
      process_{.is_front_end = front_end_.receive != nullptr},
      node_(make_tree_node(world.scenario, host, std::move(below), process_.is_front_end, *this)),
      ticker_(world, process_, [this] { tick(); }),
      report_timer_(world, process_, [this] { node_.send_held_reports(); }),
      shutdown_timer_(world, process_, [this] { parent_gone(); }) {}

void FakeAgent::start() {
  node_.start();
  if (!process_.is_front_end || node_.has_children()) ticker_.start(node_.tick_interval());
}

// ---- Starting children ----

void FakeAgent::start_child(const IdSet& hosts) {
  const HostId id = hosts.first();
  children_[id] = {hosts};
  most_children_ = std::max(most_children_, children_.size());
  const bool is_root = process_.is_front_end;
  world_.outcome.most_links = std::max(world_.outcome.most_links, most_children_ + (is_root ? 0 : 1));

  const Reach reach = world_.scenario.hosts[id].reach;
  const auto& pace = world_.scenario.pace;
  const Duration login = pace ? pace->login : world_.dice.up_to(kLongestLogin);
  const auto give_up = [this, hosts] {
    node_.child_not_started({hosts, {"ssh failed"}});
    review();
  };
  if (reach == Reach::kAnswers || (is_root && reach < Reach::kRefusesAll)) {
    world_.after(login, world_.nature, [this, id] { link_child(id); });
  } else if (reach == Reach::kRefusesAgents || reach == Reach::kRefusesAll) {
    world_.after(login, process_, give_up);
  } else if (!is_root) {
    world_.after(kAgentPatience, process_, give_up);
  }
}

void FakeAgent::link_child(HostId id) {
  const auto child = children_.find(id);
  if (process_.is_dead || is_cut_ || child == children_.end()) return;
  IdSet below = child->second.hosts;
  below.remove(id);
  if (agents_[id]) replaced_.push_back(std::move(agents_[id]));
  agents_[id] = std::make_unique<FakeAgent>(world_, agents_, id, std::move(below), FrontEnd{});
  agents_[id]->parent_.peer = this;
  child->second.pipe.peer = agents_[id].get();
  if (!process_.is_front_end) world_.outcome.hosts[id].parent = host_;
  const Work greeting = count(child->second.pipe, {wire::kTree, wire::Hello{format("n{}", id)}}) +
                        count(child->second.pipe, {wire::kTree, welcome_for(child->second.hosts)});
  take_on(greeting);
  agents_[id]->take_on(greeting);
  node_.child_linked(id);
  agents_[id]->start();
}

std::vector<wire::StartFailed> FakeAgent::stalled() const {
  std::vector<wire::StartFailed> attempts;
  for (const auto& [id, child] : children_) {
    if (child.pipe.peer == nullptr) attempts.push_back({child.hosts, {"ssh started no agent"}});
  }
  return attempts;
}

// ---- Links ----

Instant FakeAgent::take_on(Work work) {
  busy_until_ = std::max<Work>(busy_until_, world_.now()) + work;
  return std::chrono::ceil<Instant>(busy_until_);
}

void FakeAgent::transmit(Pipe& pipe, Task arrival, Work work) {
  const Instant sent_at = take_on(work);
  pipe.last_arrival = std::max(pipe.last_arrival, sent_at + world_.dice.up_to(world_.scenario.most_delay));
  Task deliver = [this, peer = pipe.peer, arrival = std::move(arrival)] {
    if (!is_cut_ && !peer->is_cut_) arrival();
  };
  if (world_.scenario.pace) {
    deliver = [this, peer = pipe.peer, work, deliver] {
      world_.after(peer->take_on(work) - world_.now(), peer->process_, deliver);
    };
  }
  world_.after(pipe.last_arrival - world_.now(), pipe.peer->process_, std::move(deliver));
}

FakeAgent::Work FakeAgent::count(const Pipe& pipe, const wire::Envelope& envelope) {
  Outcome& outcome = world_.outcome;
  const size_t size = world_.scenario.counts_bytes ? encoded_size(envelope) : 0;
  const auto add_to = [size](Traffic& traffic) { traffic = {traffic.messages + 1, traffic.bytes + size}; };
  add_to(outcome.traffic);
  if (std::holds_alternative<wire::Fence>(envelope.message)) add_to(outcome.fence_traffic);
  if (process_.is_front_end || pipe.peer->process_.is_front_end) add_to(outcome.front_end_traffic);
  if (std::holds_alternative<wire::Prepare>(envelope.message))
    outcome.plan_bytes = std::max(outcome.plan_bytes, size);
  const auto& pace = world_.scenario.pace;
  return pace ? pace->message + Work(size / pace->bytes_per_microsecond) : Work();
}

void FakeAgent::send(job::LinkId link, wire::Envelope envelope) {
  queued_output_ -= output_cost(envelope);
  if (link == job::kLocalLink) {
    defer([this, envelope = std::move(envelope)] { to_local_job(envelope); });
  } else if (link != job::kParentLink) {
    const auto child = children_.find(link);
    if (child == children_.end() || child->second.pipe.peer == nullptr) return;
    Pipe& pipe = child->second.pipe;
    const Work work = count(pipe, envelope);
    transmit(
        pipe,
        [peer = pipe.peer, envelope = std::move(envelope)]() mutable {
          if (peer->parent_.peer != nullptr) peer->from_parent(std::move(envelope));
        },
        work);
  } else if (process_.is_front_end) {
    front_end_.receive(std::move(envelope));
  } else if (parent_.peer != nullptr) {
    const Work work = count(parent_, envelope);
    transmit(
        parent_,
        [peer = parent_.peer, id = *host_, envelope = std::move(envelope)]() mutable {
          if (peer->children_.contains(id)) peer->from_below(id, std::move(envelope));
        },
        work);
  }
}

void FakeAgent::from_parent(wire::Envelope envelope) {
  node_.receive(job::kParentLink, std::move(envelope));
  if (node_.is_shutting_down()) defer([this] { review(); });
}

void FakeAgent::from_below(job::LinkId link, wire::Envelope envelope) {
  queued_output_ += output_cost(envelope);
  node_.receive(link, std::move(envelope));
  const auto links = static_cast<int64_t>(most_children_ + 1);
  world_.outcome.most_queued_per_link = std::max(world_.outcome.most_queued_per_link, queued_output_ / links);
}

void FakeAgent::drop_child(job::LinkId link) {
  auto child = children_.extract(link);
  if (!child || child.mapped().pipe.peer == nullptr) return;
  transmit(child.mapped().pipe, [peer = child.mapped().pipe.peer] {
    peer->parent_.peer = nullptr;
    peer->parent_gone();
  });
}

void FakeAgent::close_parent() {
  if (parent_.peer == nullptr) return;
  transmit(parent_, [peer = parent_.peer, id = *host_] {
    peer->node_.child_gone(id, "its agent has gone");
    peer->review();
  });
  parent_.peer = nullptr;
}

// ---- Jobs and the end ----

void FakeAgent::to_local_job(const wire::Envelope& envelope) {
  if (const auto* prepare = std::get_if<wire::Prepare>(&envelope.message)) {
    const auto report = [this, key = envelope.job](wire::Message message) {
      from_below(job::kLocalLink, {key, std::move(message)});
    };
    jobs_[envelope.job] = std::make_unique<FakeRanks>(world_, process_, prepare->spec, *host_, report,
                                                      [this] { defer([this] { review(); }); });
  }
  const auto job = jobs_.find(envelope.job);
  if (job == jobs_.end() || job->second->logic().is_over()) return;
  job->second->logic().receive(envelope.message);
  if (std::holds_alternative<wire::Release>(envelope.message)) review();
}

void FakeAgent::parent_gone() {
  node_.parent_gone();
  defer([this] { review(); });
}

void FakeAgent::tick() {
  ticker_.start(node_.tick_interval());
  node_.tick();
  if (node_.is_parent_silent()) {
    close_parent();
    parent_gone();
  }
  review();
}

void FakeAgent::review() {
  if (!node_.is_shutting_down()) return;
  const auto is_over = [](const auto& entry) { return entry.second->logic().is_over(); };
  if (node_.has_children()) {
    if (!shutdown_timer_.is_running()) shutdown_timer_.start(kTimeToShutDown);
  } else if (!finished_ && std::ranges::all_of(jobs_, is_over)) {
    finished_ = true;
    defer(process_.is_front_end ? front_end_.finished : [this] { die(); });
  }
}

void FakeAgent::die() {
  process_.is_dead = true;
  for (const auto& [key, job] : jobs_) job->orphan();
  close_parent();
  while (!children_.empty()) drop_child(children_.begin()->first);
}

}  // namespace rankrun::simulation
