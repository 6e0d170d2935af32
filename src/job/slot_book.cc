#include "job/slot_book.h"

#include <algorithm>
#include <functional>

namespace rankrun::job {

SlotBook::SlotBook(std::vector<uint32_t> slots) : slots_(std::move(slots)) {
  for (const uint32_t count : slots_) hosts_.push_back({IdSet::between(0, count)});
}

uint32_t SlotBook::slots_per_rank(const plan::SlotClaim& claim, HostId host) const {
  const plan::SlotHardware& hardware = hosts_[host].hardware;
  const uint32_t cpus_per_slot = claim.counts_threads ? hardware.threads_per_slot : hardware.cores_per_slot;
  return (std::max(claim.cpus_per_rank, 1U) - 1) / cpus_per_slot + 1;
}

std::vector<std::string> SlotBook::free_gpus(const plan::SlotClaim& claim, HostId host) const {
  std::vector<std::string> names = claim.listed_gpus;
  if (names.empty()) {
    for (const auto& gpu : hosts_[host].hardware.gpus) names.push_back(gpu.name);
  }
  const auto is_taken = [&](const std::string& name) { return hosts_[host].taken_gpus.contains(name); };
  if (claim.shares_gpus && std::ranges::any_of(names, is_taken)) return {};
  std::erase_if(names, is_taken);
  return names;
}

uint32_t SlotBook::gpu_room_on(const plan::SlotClaim& claim, HostId host) const {
  if (claim.gpus_per_rank == 0) return UINT32_MAX;
  const auto room = static_cast<uint32_t>(free_gpus(claim, host).size() / claim.gpus_per_rank);
  return claim.shares_gpus && room > 0 ? UINT32_MAX : room;
}

uint32_t SlotBook::room_on(const plan::SlotClaim& claim, HostId host) const {
  const auto room = static_cast<uint32_t>(hosts_[host].free.size() / slots_per_rank(claim, host));
  return room == 0 ? 0 : std::min(room, gpu_room_on(claim, host));
}

plan::SlotShare SlotBook::take_on(const plan::SlotClaim& claim, HostId host, uint32_t ranks) {
  Host& book = hosts_[host];
  plan::SlotShare share{host, ranks, {}, slots_[host]};
  if (claim.gpus_per_rank > 0) share.gpus = free_gpus(claim, host);
  if (!claim.shares_gpus) share.gpus.resize(std::min(share.gpus.size(), size_t{ranks} * claim.gpus_per_rank));
  book.taken_gpus.insert(share.gpus.begin(), share.gpus.end());
  const uint32_t width = slots_per_rank(claim, host);
  for (size_t rank = 0; rank < ranks && !book.free.empty(); ++rank) {
    IdSet near;
    if (!share.gpus.empty()) {
      const std::string& name = share.gpus[rank * share.gpus.size() / ranks];
      const auto gpu = std::ranges::find(book.hardware.gpus, name, &plan::SlotHardware::Device::name);
      if (gpu != book.hardware.gpus.end()) near = gpu->near_slots.common(book.free);
    }
    for (uint32_t taken = 0; taken < width && !book.free.empty(); ++taken) {
      const uint32_t slot = near.empty() ? book.free.first() : near.first();
      share.slots.add(slot);
      book.free.remove(slot);
      near.remove(slot);
    }
  }
  return share;
}

// The emptiest hosts come first. Once all are full, all take turns.
bool SlotBook::deal(const plan::SlotClaim& claim, uint32_t ranks, std::vector<HostId> hosts, Shares& shares) {
  std::ranges::stable_sort(hosts, std::greater(), [&](HostId host) { return hosts_[host].free.size(); });
  const auto is_full = [&](HostId host) { return room_on(claim, host) == 0; };
  while (ranks > 0) {
    std::erase_if(hosts, [&](HostId host) { return gpu_room_on(claim, host) == 0; });
    const bool are_all_full = std::ranges::all_of(hosts, is_full);
    if (hosts.empty() || (are_all_full && !claim.may_oversubscribe)) return false;
    for (const HostId host : hosts) {
      if (ranks == 0 || (is_full(host) && !are_all_full)) continue;
      shares.push_back(take_on(claim, host, 1));
      --ranks;
    }
  }
  return true;
}

bool SlotBook::take_request(const plan::SlotClaim& claim, const plan::SlotRequest& request,
                            std::vector<HostId> hosts, Shares& shares) {
  if (claim.spreads) return deal(claim, request.ranks, hosts, shares);
  // One host if any will do, since ranks that share memory talk fastest.
  auto whole =
      std::ranges::find_if(hosts, [&](HostId host) { return room_on(claim, host) >= request.ranks; });
  if (whole == hosts.end() && request.is_whole && claim.may_oversubscribe) {
    whole = std::ranges::find_if(hosts, [&](HostId host) {
      return hosts_[host].free.size() == slots_[host] && gpu_room_on(claim, host) >= request.ranks;
    });
  }
  if (whole != hosts.end()) {
    shares.push_back(take_on(claim, *whole, request.ranks));
    return true;
  }
  std::erase_if(hosts, [&](HostId host) { return gpu_room_on(claim, host) == 0; });
  uint64_t room = 0;
  for (const HostId host : hosts) room += room_on(claim, host);
  if (request.is_whole || hosts.empty() || (room < request.ranks && !claim.may_oversubscribe)) return false;
  const auto extra = static_cast<uint32_t>(request.ranks - std::min<uint64_t>(room, request.ranks));
  uint32_t left = request.ranks;
  for (size_t i = 0; i < hosts.size(); ++i) {
    const auto part_of_extra = static_cast<uint32_t>((extra + hosts.size() - 1 - i) / hosts.size());
    const uint32_t ranks =
        std::min({left, room_on(claim, hosts[i]) + part_of_extra, gpu_room_on(claim, hosts[i])});
    if (ranks > 0) shares.push_back(take_on(claim, hosts[i], ranks));
    left -= ranks;
  }
  return left == 0;
}

std::optional<SlotBook::Shares> SlotBook::take(const plan::SlotClaim& claim, const Reserved& reserved) {
  IdSet closed = reserved.slots;
  if (claim.gpus_per_rank > 0) closed.add(reserved.gpus);
  Shares shares;
  IdSet given_whole;
  for (const plan::SlotRequest& request : claim.requests) {
    IdSet open = IdSet::between(0, static_cast<HostId>(slots_.size()));
    if (!request.hosts.empty()) open = open.common(request.hosts);
    open.remove(closed);
    if (request.is_whole) open.remove(given_whole);
    std::vector<HostId> hosts = open.ids();
    std::erase_if(hosts, [&](HostId host) { return slots_[host] == 0; });
    if (!take_request(claim, request, std::move(hosts), shares)) {
      give_back(shares);
      return std::nullopt;
    }
    if (request.is_whole && !claim.spreads) given_whole.add(shares.back().host);
  }
  return shares;
}

void SlotBook::give_back(const Shares& shares) {
  for (const plan::SlotShare& share : shares) {
    if (slots_[share.host] != 0) hosts_[share.host].free.add(share.slots);
    for (const std::string& name : share.gpus) hosts_[share.host].taken_gpus.erase(name);
  }
}

SlotBook SlotBook::with_slots_free() const {
  SlotBook book = *this;
  for (size_t host = 0; host < slots_.size(); ++host)
    book.hosts_[host].free = IdSet::between(0, slots_[host]);
  return book;
}

bool SlotBook::has_gpus_for(const plan::SlotClaim& claim) const {
  return with_slots_free().take(claim).has_value();
}

bool SlotBook::could_fit(const plan::SlotClaim& claim) const {
  SlotBook book = with_slots_free();
  for (Host& host : book.hosts_) host.taken_gpus.clear();
  return book.take(claim).has_value();
}

void SlotBook::add_host(uint32_t slots) {
  slots_.push_back(slots);
  hosts_.push_back({IdSet::between(0, slots)});
}

void SlotBook::remove_host(HostId host) {
  slots_.at(host) = 0;
  hosts_[host] = {};
}

void SlotBook::join(HostId alias, HostId main) {
  if (slots_.at(main) != 0) {  // or else it has been lost
    hosts_[main].free.add(IdSet::between(slots_[main], slots_[main] + slots_.at(alias)));
    slots_[main] += slots_[alias];
  }
  remove_host(alias);
}

size_t SlotBook::free_count() const {
  size_t count = 0;
  for (const Host& host : hosts_) count += host.free.size();
  return count;
}

}  // namespace rankrun::job
