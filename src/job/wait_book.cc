#include "job/wait_book.h"

#include <algorithm>

namespace rankrun::job {
namespace {

using Before = wire::GoneRank::Before;

// libpmix does not say whether it has a value of a rank on its own host: it answers, or it stays silent. So
// once the owner has gone, silence for this long strands the rank that asked.
// With nothing committed only a refusal can come. This is well within the 2 s after which libpmix gives up.
constexpr Duration kTimeToRefuseValue{500};
// Otherwise the value may be on its way. But libpmix forgets a request, and its timeout, if the owner
// finalizes meanwhile.
constexpr Duration kTimeToDeliverValue = std::chrono::seconds(10);

// The entries of one rank in a map by WaitId.
template <class Waits>
auto waits_of(Rank rank, Waits& waits) {
  return std::pair(waits.lower_bound(WaitId{rank}), waits.lower_bound(WaitId{rank + 1}));
}

}  // namespace

wire::GoneRank WaitBook::describe(Rank rank, Before before) const {
  return {rank, host_, gone_.at(rank), joined_.contains(rank) ? before : Before::kInit};
}

// ---- Barriers ----

WaitBook::Barriers::value_type& WaitBook::find_or_add(const wire::Barrier& barrier) {
  const auto [entry, is_new] = barriers_.try_emplace(barrier);
  if (is_new) {
    for (const auto& [rank, pid] : gone_) note_absence(barrier, entry->second, rank);
  }
  return *entry;
}

void WaitBook::note_absence(const wire::Barrier& barrier, BarrierState& state, Rank rank) {
  if (!barrier.ranks.contains(rank)) return;
  if (barrier.kind == wire::Barrier::Kind::kInit && joined_.contains(rank)) return;
  const auto entries = state.entries.find(rank);
  const uint32_t round = entries == state.entries.end() ? 1 : entries->second + 1;
  if (state.missed && state.missed->round <= round) return;
  state.missed = {barrier, round, describe(rank, Before::kBarrier)};
  state.is_missed_untold = true;
}

void WaitBook::act_on_absence(BarrierState& state) {
  if (!state.missed) return;
  const wire::RoundMissed missed = *state.missed;
  if (state.is_missed_untold && state.awaited_round >= missed.round) {
    state.is_missed_untold = false;
    callbacks_.send(missed);
  }
  if (state.entered_round < missed.round) return;
  const auto stranded = std::ranges::find_if(barrier_waits_, [&](const auto& entry) {
    return &entry.second->second == &state && state.entries.at(entry.first.rank) >= missed.round;
  });
  if (stranded != barrier_waits_.end()) callbacks_.stranded(stranded->first.rank, missed.gone);
}

void WaitBook::enter_barrier(const WaitId& id, const wire::Barrier& barrier) {
  if (gone_.contains(id.rank)) return;
  Barriers::value_type& entry = find_or_add(barrier);
  BarrierState& state = entry.second;
  uint32_t& entries = state.entries[id.rank];
  entries = barrier.kind == wire::Barrier::Kind::kInit ? 1 : entries + 1;
  state.entered_round = std::max(state.entered_round, entries);
  barrier_waits_[id] = &entry;
  act_on_absence(state);
  check_for_lost(id.rank, barrier.ranks);
}

void WaitBook::receive(const wire::RoundAwaited& awaited) {
  BarrierState& state = find_or_add(awaited.barrier).second;
  state.awaited_round = std::max(state.awaited_round, awaited.round);
  act_on_absence(state);
}

void WaitBook::receive(const wire::RoundMissed& missed) {
  BarrierState& state = find_or_add(missed.barrier).second;
  if (state.missed && state.missed->round < missed.round) return;
  state.missed = missed;
  state.is_missed_untold = false;
  act_on_absence(state);
}

bool WaitBook::is_in_barrier(Rank rank) const {
  const auto [first, last] = waits_of(rank, barrier_waits_);
  return std::any_of(first, last, [](const auto& entry) { return entry.first.kind != WaitId::Kind::kInit; });
}

// ---- Values ----

void WaitBook::await_value(const WaitId& id, IdSet owners, std::optional<Duration> timeout) {
  if (gone_.contains(id.rank) || owners.empty()) return;
  if (!timeout) check_for_lost(id.rank, owners);
  value_waits_[id] = {std::move(owners), timeout};
}

void WaitBook::committed(Rank rank) {
  committed_.add(rank);
  early_requests_.erase(rank);
}

Duration WaitBook::patience_for(const ValueWait& wait) const {
  if (wait.timeout) return *wait.timeout + kTimeToDeliverValue;
  return wait.owners.overlaps(committed_) ? kTimeToDeliverValue : kTimeToRefuseValue;
}

void WaitBook::refuse(const wire::ModexRequest& request) {
  callbacks_.send(wire::ModexReply{.to = request.from,
                                   .request_id = request.request_id,
                                   .status = wire::ModexReply::kNotFound,
                                   .gone = describe(request.rank, Before::kValue)});
}

bool WaitBook::intercept(const wire::ModexRequest& request) {
  if (committed_.contains(request.rank)) return false;
  if (gone_.contains(request.rank)) {
    refuse(request);
    return true;
  }
  early_requests_[request.rank].push_back(request);
  return false;
}

bool WaitBook::intercept(const wire::ModexReply& reply) {
  if (!reply.gone) return false;
  const IdSet owner = IdSet::of(reply.gone->rank);
  const auto stranded = std::ranges::find_if(value_waits_, [&](const auto& entry) {
    return entry.first.kind == WaitId::Kind::kPmix && entry.second.owners == owner && !entry.second.timeout;
  });
  if (stranded == value_waits_.end()) return false;
  callbacks_.stranded(stranded->first.rank, *reply.gone);
  return true;
}

// ---- Both ----

void WaitBook::receive(const wire::FinishedHostsLost& lost) {
  for (const HostId host : lost.hosts.ids()) lost_.add(layout_.ranks_on(host));
  for (const auto& [id, entry] : barrier_waits_) check_for_lost(id.rank, entry->first.ranks);
  for (const auto& [id, wait] : value_waits_) {
    if (!wait.timeout) check_for_lost(id.rank, wait.owners);
  }
}

void WaitBook::check_for_lost(Rank waiter, const IdSet& awaited) {
  if (!awaited.overlaps(lost_)) return;
  const Rank rank = awaited.common(lost_).first();
  callbacks_.stranded(waiter, {.rank = rank, .host = layout_.host_of(rank), .before = Before::kUnknown});
}

void WaitBook::end_wait(const WaitId& id) {
  barrier_waits_.erase(id);
  value_waits_.erase(id);
}

void WaitBook::withdraw(const WaitId& id) {
  const auto wait = barrier_waits_.find(id);
  if (wait != barrier_waits_.end()) {
    BarrierState& state = wait->second->second;
    --state.entries.at(id.rank);
  }
  end_wait(id);
}

void WaitBook::end_waits_of(Rank rank) {
  const auto [first_barrier, last_barrier] = waits_of(rank, barrier_waits_);
  barrier_waits_.erase(first_barrier, last_barrier);
  const auto [first_value, last_value] = waits_of(rank, value_waits_);
  value_waits_.erase(first_value, last_value);
}

void WaitBook::exited(Rank rank, int pid) {
  end_waits_of(rank);
  gone_[rank] = pid;
  for (auto& [barrier, state] : barriers_) {
    if (!barrier.ranks.contains(rank)) continue;
    note_absence(barrier, state, rank);
    act_on_absence(state);
  }
  const auto requests = early_requests_.extract(rank);
  if (!requests) return;
  for (const wire::ModexRequest& request : requests.mapped()) refuse(request);
}

bool WaitBook::review() {
  const IdSet here = layout_.ranks_on(host_);
  const auto are_all_here = [&](const IdSet& ranks) { return ranks.common(here) == ranks; };

  for (const auto& [id, entry] : barrier_waits_) {
    auto& [barrier, state] = *entry;
    const uint32_t round = state.entries.at(id.rank);
    if (round <= state.awaited_round || are_all_here(barrier.ranks)) continue;
    state.awaited_round = round;
    callbacks_.send(wire::RoundAwaited{barrier, round});
  }

  bool has_value_to_watch = false;
  for (auto& [id, wait] : value_waits_) {
    if (!are_all_here(wait.owners)) continue;
    has_value_to_watch = true;
    if (!std::ranges::all_of(wait.owners.ids(), [this](Rank rank) { return gone_.contains(rank); })) continue;
    wait.since_owners_left += kWaitReviewInterval;
    if (wait.since_owners_left < patience_for(wait)) continue;
    callbacks_.stranded(id.rank, describe(wait.owners.first(), Before::kValue));
    return false;
  }
  return has_value_to_watch;
}

}  // namespace rankrun::job
