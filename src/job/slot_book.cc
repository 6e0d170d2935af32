#include "job/slot_book.h"

#include <algorithm>

namespace rankrun::job {

SlotBook::SlotBook(std::vector<uint32_t> slots) : slots_(std::move(slots)) {
  for (const uint32_t count : slots_) free_.push_back(IdSet::between(0, count));
}

plan::SlotShare SlotBook::take_on(HostId host, uint32_t ranks, uint32_t slots_per_rank) {
  plan::SlotShare share{host, ranks, {}, slots_[host]};
  for (uint64_t wanted = uint64_t{ranks} * slots_per_rank; wanted > 0 && !free_[host].empty(); --wanted) {
    share.slots.add(free_[host].first());
    free_[host].remove(free_[host].first());
  }
  return share;
}

// The emptiest hosts come first. Once all are full, all take turns.
bool SlotBook::deal(const plan::SlotClaim& claim, uint32_t ranks, std::vector<HostId> hosts, Shares& shares) {
  std::ranges::stable_sort(hosts, std::greater(), [&](HostId host) { return free_[host].size(); });
  const auto is_full = [&](HostId host) { return free_[host].size() < claim.slots_per_rank; };
  while (ranks > 0) {
    const bool are_all_full = std::ranges::all_of(hosts, is_full);
    if (hosts.empty() || (are_all_full && !claim.may_oversubscribe)) return false;
    for (const HostId host : hosts) {
      if (ranks == 0 || (is_full(host) && !are_all_full)) continue;
      shares.push_back(take_on(host, 1, claim.slots_per_rank));
      --ranks;
    }
  }
  return true;
}

bool SlotBook::take_request(const plan::SlotClaim& claim, const plan::SlotRequest& request,
                            IdSet& given_whole, Shares& shares) {
  std::vector<HostId> hosts =
      (request.hosts.empty() ? IdSet::between(0, static_cast<HostId>(slots_.size())) : request.hosts).ids();
  std::erase_if(hosts, [&](HostId host) {
    return host >= slots_.size() || slots_[host] == 0 || (request.is_whole && given_whole.contains(host));
  });
  const auto room_on = [&](HostId host) {
    return static_cast<uint32_t>(free_[host].size() / claim.slots_per_rank);
  };

  if (claim.spreads) return deal(claim, request.ranks, hosts, shares);

  // One host if any will do, since ranks that share memory talk fastest.
  auto whole = std::ranges::find_if(hosts, [&](HostId host) { return room_on(host) >= request.ranks; });
  if (whole == hosts.end() && request.is_whole && claim.may_oversubscribe) {
    whole = std::ranges::find_if(hosts, [&](HostId host) { return free_[host].size() == slots_[host]; });
  }
  if (whole != hosts.end()) {
    shares.push_back(take_on(*whole, request.ranks, claim.slots_per_rank));
    if (request.is_whole) given_whole.add(*whole);
    return true;
  }
  uint64_t room = 0;
  for (const HostId host : hosts) room += room_on(host);
  if (request.is_whole || hosts.empty() || (room < request.ranks && !claim.may_oversubscribe)) return false;
  const auto extra = static_cast<uint32_t>(request.ranks - std::min<uint64_t>(room, request.ranks));
  uint32_t left = request.ranks;
  for (size_t i = 0; i < hosts.size(); ++i) {
    const auto part_of_extra = static_cast<uint32_t>((extra + hosts.size() - 1 - i) / hosts.size());
    const uint32_t ranks = std::min(left, room_on(hosts[i]) + part_of_extra);
    if (ranks > 0) shares.push_back(take_on(hosts[i], ranks, claim.slots_per_rank));
    left -= ranks;
  }
  return true;
}

std::optional<SlotBook::Shares> SlotBook::take(const plan::SlotClaim& claim) {
  Shares shares;
  IdSet given_whole;
  for (const plan::SlotRequest& request : claim.requests) {
    const bool is_met = claim.slots_per_rank > 0 && take_request(claim, request, given_whole, shares);
    if (is_met) continue;
    give_back(shares);
    return std::nullopt;
  }
  return shares;
}

void SlotBook::give_back(const Shares& shares) {
  for (const plan::SlotShare& share : shares) {
    if (slots_[share.host] != 0) free_[share.host].add(share.slots);
  }
}

void SlotBook::add_host(uint32_t slots) {
  slots_.push_back(slots);
  free_.push_back(IdSet::between(0, slots));
}

void SlotBook::remove_host(HostId host) {
  slots_.at(host) = 0;
  free_[host] = {};
}

void SlotBook::join(HostId alias, HostId main) {
  if (slots_.at(main) != 0) {  // or else it has been lost
    free_[main].add(IdSet::between(slots_[main], slots_[main] + slots_.at(alias)));
    slots_[main] += slots_[alias];
  }
  remove_host(alias);
}

size_t SlotBook::free_count() const {
  size_t count = 0;
  for (const IdSet& slots : free_) count += slots.size();
  return count;
}

}  // namespace rankrun::job
