#include "pool/pool_client.h"

#include <algorithm>

#include "job/job_group.h"
#include "job/pool_messages.h"
#include "plan/gpus.h"
#include "views/status_view.h"

namespace rankrun::pool {
namespace {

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

PoolClient::PoolClient(os::Loop& loop, std::shared_ptr<PoolLink> link, os::Task on_dequeued)
    : loop_(loop),
      link_(std::move(link)),
      offer_(link_->offer()),
      names_(link_->names()),
      on_dequeued_(std::move(on_dequeued)),
      long_wait_(loop, [this] { send({job::kFirstJob, wire::WaitReason{}}); }),
      queue_deadline_(
          loop, [this] { cancel({explain_queue_timeout(*queue_timeout_), job::Cause::Kind::kTimeout}); }) {}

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
  name_ = request.name;
  queue_timeout_ = request.queue_timeout;
  is_in_sweep_ = request.is_in_sweep;
  oversubscribes_ = request.oversubscribe;
  permitted_hosts_ = names_hosts(request) ? hosts_among(plan.names, names_) : names_.all();
  places_afresh_ =
      freedom_ != Freedom::kNamedHosts && request.restarts.spares == 0 && !request.restarts.least_hosts;
  IdSet planned_hosts = plan.spec->layout.hosts();
  planned_hosts.add(plan.spec->spares);
  for (const HostId planned : planned_hosts.ids()) {
    const std::string& name = plan.names[planned];
    const auto host = frontend::host_named(name, names_);
    if (!host) return fail(format("{} is not in the pool, which has {}", name, printable(offer_.host_names)));
    if (offer_.slots[*host] == 0) return fail(format("the pool has lost {}", name));
    if (plan.spec->spares.contains(planned)) {
      spares_.add(*host);
    } else {
      planned_hosts_.push_back(*host);
    }
  }
  permitted_hosts_.remove(spares_);
  planned_layout_ = without_aliases(plan.spec->layout, planned_hosts_);
  return {};
}

void PoolClient::complete(plan::SlotClaim& claim, const plan::JobSpec& spec) const {
  claim.job = spec.id;
  claim.command = printable(views::named_command(name_, frontend::command_of(spec)));
  if (claim.requests.empty()) return;
  const plan::BindingRequest& binding = spec.binding;
  claim.cpus_per_rank = std::max(binding.cpus_per_rank, 1U);
  claim.counts_threads = binding.counts_threads || binding.level == plan::Level::kThread;
  claim.gpus_per_rank = binding.gpus_per_rank;
  if (claim.gpus_per_rank == 0) return;
  claim.may_share_gpus = oversubscribes_;
  Environment environment = spec.inherited.environment;
  for (const std::string& entry : binding.device_lists.entries()) {
    const std::string_view name = Environment::name_of(entry);
    environment.set(name, binding.device_lists.get(name).value_or(""));
  }
  claim.listed_gpus = plan::listed_gpus(environment);
}

plan::SlotClaim PoolClient::first_claim(const plan::Layout& layout, bool is_shaped) const {
  plan::SlotClaim claim{.may_wait = true, .may_oversubscribe = oversubscribes_ && is_shaped};
  if (!is_shaped) {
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

  pooled.spares = spares_;
  pooled.streams.input_inherited = false;
  // A rank that used the pool could wait for its own slots.
  pooled.inherited.environment.unset(frontend::kPoolVariable);
  link_->attach(*this);
  if (!is_in_sweep_) long_wait_.start(kLongWait);
  // A job for which there is room gets it, however short its limit.
  constexpr Duration kTimeForAnswer{500};
  if (queue_timeout_) queue_deadline_.start(std::max(*queue_timeout_, kTimeForAnswer));
  claim_as_planned(key, std::move(pooled), std::move(done));
}

void PoolClient::end_wait() {
  long_wait_.stop();
  queue_deadline_.stop();
  if (on_dequeued_) std::exchange(on_dequeued_, {})();
}

size_t PoolClient::usable_slots() const {
  size_t count = 0;
  for (const HostId host : permitted_hosts_.ids()) count += offer_.slots[host];
  return count;
}

// A job larger than the pool waits for the whole of each host, and does not crowd in beside other jobs.
bool PoolClient::keeps_shape(const plan::JobSpec& spec) const {
  const size_t width = oversubscribes_ ? std::max(spec.binding.cpus_per_rank, 1U) : 1;
  return freedom_ != Freedom::kAnySlots || planned_layout_.size() * width > usable_slots();
}

Result<> PoolClient::check_fit(const plan::JobSpec& spec) const {
  const plan::SlotClaim claim = first_claim(planned_layout_, keeps_shape(spec));
  const job::SlotBook book(offer_.slots);
  return book.could_fit(claim) ? Result<>() : fail(job::explain_misfit(claim, book));
}

void PoolClient::claim_as_planned(wire::JobKey key, plan::JobSpec spec, Placed done) {
  spec.layout = planned_layout_;
  spec.universe_size = static_cast<uint32_t>(std::max<size_t>(usable_slots(), spec.layout.size()));
  const bool is_shaped = keeps_shape(spec);
  plan::SlotClaim claim = first_claim(spec.layout, is_shaped);
  complete(claim, spec);
  placing_.emplace(
      key, Placing{std::move(spec), std::move(done), is_shaped ? Shape::kOnOtherHosts : Shape::kAsGranted});
  send({key, std::move(claim)});
  events_.log("asked the pool for slots");
}

void PoolClient::place_again(wire::JobKey key, Shared<plan::JobSpec> spec, Placed done) {
  if (link_->has_ended()) return refuse(std::move(done), {"the pool has ended"});
  if (places_afresh_) return claim_as_planned(key, *spec, std::move(done));
  // A check starts no ranks, and so claims nothing but a place among the pool's jobs.
  plan::SlotClaim claim{.may_wait = !spec->is_spare_check, .may_oversubscribe = oversubscribes_};
  for (const HostId host : spec->is_spare_check ? std::vector<HostId>() : spec->layout.nodes())
    claim.requests.push_back(
        {static_cast<uint32_t>(spec->layout.ranks_on(host).size()), IdSet::of(host), true});
  complete(claim, *spec);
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
  complete(*claim, spec);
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
  end_wait();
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
  if (const auto* granted = std::get_if<wire::ClaimAnswer>(&envelope.message)) {
    on_claim_answer(envelope.job, *granted);
  } else if (const auto* wait = std::get_if<wire::WaitReason>(&envelope.message)) {
    events_.say(wait->reason);
  } else {
    events_.message(std::move(envelope));
  }
}

void PoolClient::on_pool_ended() {
  const std::string reason = "the pool has ended";
  cancel({{reason}});
  if (granted_hosts_.empty()) return;
  const HostId first = granted_hosts_.first();
  granted_hosts_.remove(first);
  events_.message({wire::kTree, wire::HostLost{first, granted_hosts_, reason}});
}

void PoolClient::cancel(const job::Cause& cause) {
  retries_.cancel();
  end_wait();
  for (auto& [key, placing] : std::exchange(placing_, {})) {
    send({key, wire::Release{}});
    events_.say({cause.message, "It was still waiting for slots or GPUs in the pool."});
    loop_.defer([done = std::move(placing.done), cause] { done(tl::unexpected(cause)); });
  }
}

void PoolClient::shut_down(const wire::Verdict& /*verdict*/) {
  link_->detach(*this);
  if (!is_in_sweep_) link_->close();  // a pool that is ending waits for that

  loop_.defer(events_.down);
}

}  // namespace rankrun::pool
