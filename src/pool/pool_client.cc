#include "pool/pool_client.h"

#include <unistd.h>

#include <algorithm>

#include "os/local_socket.h"
#include "wire/protocol_version.h"

namespace rankrun::pool {
namespace {

constexpr Duration kTimeToGreet = std::chrono::seconds(60);

// Whether the command line asks for some hosts, or rules some out.
bool names_hosts(const cli::Request& request) {
  const plan::Mapping& mapping = request.mapping;
  const auto has_own_list = [](const cli::ProgramRequest& program) { return !program.hosts.empty(); };
  return !request.hosts.empty() || !mapping.turns.empty() || !mapping.excluded.empty() ||
         !mapping.required.empty() || mapping.skipped > 0 ||
         std::ranges::any_of(request.programs, has_own_list);
}

// The pool's ids of those of `listed` that it has.
IdSet hosts_among(const job::HostNames& listed, const job::HostNames& pool) {
  IdSet hosts;
  for (HostId id = 0; id < listed.size(); ++id) {
    if (const auto host = frontend::host_named(listed[id], pool)) hosts.add(*host);
  }
  return hosts;
}

// The same runs of ranks, with each host of the layout replaced by that of its share.
plan::Layout moved_to(const plan::Layout& layout, const std::vector<plan::SlotShare>& shares) {
  plan::Layout moved;
  for (Rank first = 0, next = 0; first < layout.size(); first = next) {
    const HostId host = layout.host_of(first);
    while (next < layout.size() && layout.host_of(next) == host) ++next;
    moved.append(shares.at(layout.hosts().position(host)).host, next - first);
  }
  return moved;
}

// Planned hosts that are one host of the pool become the first of them.
plan::Layout without_aliases(const plan::Layout& layout, const std::vector<HostId>& pool_hosts) {
  std::map<HostId, HostId> first_planned;
  std::map<HostId, HostId> moves;
  for (HostId planned = 0; planned < pool_hosts.size(); ++planned) {
    const auto [first, is_new] = first_planned.try_emplace(pool_hosts[planned], planned);
    if (!is_new) moves[planned] = first->second;
  }
  return moves.empty() ? layout : layout.with_hosts_moved(moves);
}

}  // namespace

std::string pool_link_key() {
  std::string key(wire::protocol_version());
  key.resize(wire::kKeySize);
  return key;
}

Result<std::unique_ptr<PoolClient>> PoolClient::connect(os::Loop& loop, std::string_view name) {
  const std::string advice = format("To run outside it, unset {}.", frontend::kPoolVariable);
  auto socket = os::connect_locally(name);
  if (!socket)
    return fail(format("the pool that {} names has ended, or is on another host", frontend::kPoolVariable),
                advice);
  if (os::peer_user(socket->get()) != geteuid())
    return fail(format("the pool that {} names belongs to another user", frontend::kPoolVariable), advice);
  auto client = std::make_unique<PoolClient>(loop, std::move(*socket));
  // In steps, so that time spent suspended together with the pool counts as one of them.
  constexpr Duration kStep = std::chrono::seconds(1);
  Duration waited{};
  os::Timer deadline(loop, [&] {
    waited += kStep;
    if (waited < kTimeToGreet) {
      deadline.start(kStep);
    } else {
      loop.stop();
    }
  });
  deadline.start(kStep);
  loop.run();
  if (!client->offer_)
    return fail("the pool does not answer: it is suspended, or runs another version of rankrun", advice);
  return client;
}

PoolClient::PoolClient(os::Loop& loop, os::Fd socket)
    : loop_(loop),
      link_(loop, std::move(socket), os::Fd(), wire::Side::kChild, pool_link_key(),
            {[this](wire::Envelope envelope) { receive(std::move(envelope)); },
             [this](const std::string&) { on_closed(); }, [this] { greet(); }}) {}

// Nothing can be sent until the pool has proved the key, which is the link's first activity.
void PoolClient::greet() {
  if (has_greeted_) return;
  has_greeted_ = true;
  link_.send({wire::kTree, wire::Hello{}});
}

Result<plan::Inventory> PoolClient::inventory() const {
  plan::Inventory pool{
      .starter = offer_->starter, .scheduler = offer_->scheduler, .node_variables = offer_->node_variables};
  for (HostId host = 0; host < names_.size(); ++host) {
    const uint32_t slots = offer_->slots[host];
    if (slots != 0)
      pool.hosts.push_back({{.name = names_[host], .slots = slots, .slots_given = true}, slots});
  }
  if (pool.hosts.empty()) return fail("the pool has lost all its hosts");
  return pool;
}

PoolClient::Freedom PoolClient::freedom_of(const cli::Request& request) {
  if (names_hosts(request)) return Freedom::kNamedHosts;
  const plan::Mapping& mapping = request.mapping;
  const bool has_shape =
      request.ranks_per_host || mapping.host_count || mapping.kind == plan::Mapping::Kind::kCyclic;
  return has_shape ? Freedom::kAnyHosts : Freedom::kAnySlots;
}

Result<> PoolClient::adopt(const cli::Request& request, const frontend::LaunchPlan& plan) {
  freedom_ = freedom_of(request);
  spreads_ = frontend::spreads_ranks(request);
  slots_per_rank_ = std::max(request.binding.cpus_per_rank, 1U);
  oversubscribes_ = request.oversubscribe;
  permitted_hosts_ = names_hosts(request) ? hosts_among(plan.names, names_) : names_.all();
  places_afresh_ =
      freedom_ != Freedom::kNamedHosts && request.restarts.spares == 0 && !request.restarts.least_hosts;
  IdSet planned_hosts = plan.spec->layout.hosts();
  planned_hosts.add(plan.spec->spares);
  for (const HostId planned : planned_hosts.ids()) {
    const std::string& name = plan.names[planned];
    const auto host = frontend::host_named(name, names_);
    if (!host)
      return fail(format("{} is not in the pool, which has {}", name, printable(offer_->host_names)));
    if (offer_->slots[*host] == 0) return fail(format("the pool has lost {}", name));
    if (plan.spec->spares.contains(planned)) {
      spares_.add(*host);
    } else {
      planned_hosts_.push_back(*host);
    }
  }
  permitted_hosts_.remove(spares_);
  return {};
}

plan::SlotClaim PoolClient::first_claim(const plan::Layout& layout, bool keeps_shape) const {
  plan::SlotClaim claim{.slots_per_rank = slots_per_rank_,
                        .may_wait = true,
                        .may_oversubscribe = oversubscribes_ && keeps_shape};
  if (!keeps_shape) {
    claim.requests.push_back({layout.size(), permitted_hosts_});
    return claim;
  }
  for (const HostId host : layout.hosts().ids()) {
    plan::SlotRequest request{.ranks = static_cast<uint32_t>(layout.ranks_on(host).size()), .is_whole = true};
    request.hosts = freedom_ == Freedom::kAnyHosts ? permitted_hosts_ : IdSet::of(planned_hosts_.at(host));
    claim.requests.push_back(std::move(request));
  }
  return claim;
}

void PoolClient::place_first(wire::JobKey key, Shared<plan::JobSpec> spec, Events events, Placed done) {
  events_ = std::move(events);
  plan::JobSpec pooled = *spec;
  planned_layout_ = without_aliases(spec->layout, planned_hosts_);
  pooled.spares = spares_;
  pooled.streams.input_inherited = false;
  // A rank that used the pool could wait for its own slots.
  pooled.inherited.environment.unset(frontend::kPoolVariable);
  claim_as_planned(key, std::move(pooled), std::move(done));
}

void PoolClient::claim_as_planned(wire::JobKey key, plan::JobSpec spec, Placed done) {
  spec.layout = planned_layout_;
  uint64_t usable_slots = 0;
  for (const HostId host : permitted_hosts_.ids()) usable_slots += offer_->slots[host];
  spec.universe_size = static_cast<uint32_t>(std::max<uint64_t>(usable_slots, spec.layout.size()));
  // A job larger than the pool waits for the whole of each host, and does not crowd in beside other jobs.
  const bool keeps_shape =
      freedom_ != Freedom::kAnySlots || uint64_t{spec.layout.size()} * slots_per_rank_ > usable_slots;
  plan::SlotClaim claim = first_claim(spec.layout, keeps_shape);
  placing_.emplace(
      key, Placing{std::move(spec), std::move(done), keeps_shape ? Shape::kOnOtherHosts : Shape::kAsGranted});
  send({key, std::move(claim)});
  events_.log("asked the pool for slots");
}

void PoolClient::place_again(wire::JobKey key, Shared<plan::JobSpec> spec, Placed done) {
  if (has_closed_) return refuse(std::move(done), {"the pool has ended"});
  if (places_afresh_) return claim_as_planned(key, *spec, std::move(done));
  // A check starts no ranks, and so claims nothing but a place among the pool's jobs.
  plan::SlotClaim claim{.slots_per_rank = slots_per_rank_,
                        .may_wait = !spec->is_spare_check,
                        .may_oversubscribe = oversubscribes_};
  for (const HostId host : spec->is_spare_check ? std::vector<HostId>() : spec->layout.nodes())
    claim.requests.push_back(
        {static_cast<uint32_t>(spec->layout.ranks_on(host).size()), IdSet::of(host), true});
  placing_.emplace(key, Placing{*spec, std::move(done), Shape::kAsItIs});
  send({key, std::move(claim)});
}

void PoolClient::place_spawned(wire::JobKey key, plan::JobSpec spec, const std::vector<std::string>& hosts,
                               Placed done) {
  auto claim = frontend::claim_of_spawn(spec, hosts, names_, permitted_hosts_);
  if (!claim) {
    refuse(std::move(done), located("cannot spawn", claim.error()));
    return;
  }
  claim->slots_per_rank = slots_per_rank_;
  // A replacement for a dead rank finds that one's slot still taken.
  claim->may_oversubscribe = oversubscribes_ || spec.tolerance == plan::Tolerance::kUlfm;
  claim->spreads = spreads_;
  placing_.emplace(key, Placing{.spec = std::move(spec), .done = std::move(done), .spawn_claim = *claim});
  send({key, std::move(*claim)});
}

void PoolClient::refuse(Placed done, const Error& error) {
  events_.say(error);
  loop_.defer([done = std::move(done), error] { done(tl::unexpected(job::Cause{error})); });
}

void PoolClient::on_claim_answer(wire::JobKey key, const wire::ClaimAnswer& granted) {
  auto entry = placing_.extract(key);
  if (!entry) return;
  auto& [spec, done, shape, spawn_claim] = entry.mapped();
  if (spawn_claim && !granted.refusal) retries_.note_granted(key);
  if (spawn_claim && granted.refusal) {
    const bool is_postponed =
        retries_.try_later(key, [this, key, claim = *spawn_claim] { send({key, claim}); });
    if (is_postponed) {
      placing_.insert(std::move(entry));
      return;
    }
  }
  if (granted.refusal) {
    refuse(std::move(done),
           spec.parent_id.empty() ? *granted.refusal : located("cannot spawn", *granted.refusal));
    return;
  }
  if (shape == Shape::kOnOtherHosts) job::set_layout(spec, moved_to(spec.layout, granted.shares), names_);
  if (shape == Shape::kAsGranted) job::set_layout(spec, frontend::layout_of(granted.shares), names_);
  spec.shares = granted.shares;
  granted_hosts_.add(spec.layout.hosts());
  done(Shared(std::move(spec)));
}

void PoolClient::receive(wire::Envelope envelope) {
  if (auto* offer = std::get_if<wire::PoolOffer>(&envelope.message)) {
    names_ = job::HostNames(expand_host_list(offer->host_names).value_or(std::vector<std::string>()));
    for (const auto& [alias, main] : offer->aliases) names_.join(alias, main);
    offer_ = std::move(*offer);
    loop_.stop();
  } else if (const auto* granted = std::get_if<wire::ClaimAnswer>(&envelope.message)) {
    on_claim_answer(envelope.job, *granted);
  } else if (events_.message) {
    events_.message(std::move(envelope));
  }
}

void PoolClient::on_closed() {
  if (!events_.message) {
    offer_.reset();
    loop_.stop();
    return;
  }
  has_closed_ = true;
  const std::string reason = "the pool has ended";
  cancel({{reason}});
  if (granted_hosts_.empty()) return;
  const HostId first = granted_hosts_.first();
  granted_hosts_.remove(first);
  events_.message({wire::kTree, wire::HostLost{first, granted_hosts_, reason}});
}

void PoolClient::cancel(const job::Cause& cause) {
  retries_.cancel();
  for (auto& [key, placing] : std::exchange(placing_, {})) {
    events_.say({cause.message, "It was still waiting for slots in the pool."});
    loop_.defer([done = std::move(placing.done), cause] { done(tl::unexpected(cause)); });
  }
}

// The pool takes the link's end for the end of its jobs.
void PoolClient::shut_down(const wire::Verdict& /*verdict*/) {
  link_.close();
  loop_.defer(events_.down);
}

}  // namespace rankrun::pool
