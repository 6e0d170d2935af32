#include "plan/slot_claim.h"

namespace rankrun::plan {

std::vector<IdSet> cpus_of_shares(const std::vector<SlotShare>& shares, HostId host, const IdSet& cpus) {
  std::vector<IdSet> by_rank;
  for (const SlotShare& share : shares) {
    if (share.host != host) continue;
    const std::vector<IdSet> by_slot = cpus.divide(share.host_slots);
    const std::vector<IdSet> slots_by_rank = share.slots.divide(share.ranks);
    for (size_t rank = 0; rank < share.ranks; ++rank) {
      IdSet& own = by_rank.emplace_back(slots_by_rank.empty() ? cpus : IdSet());
      if (slots_by_rank.empty()) continue;
      for (const uint32_t slot : slots_by_rank[rank % slots_by_rank.size()].ids())
        own.add(by_slot[slot % by_slot.size()]);
    }
  }
  return by_rank;
}

std::vector<uint32_t> slots_of_shares(const std::vector<SlotShare>& shares, HostId host) {
  std::vector<uint32_t> by_rank;
  uint32_t extra = 0;
  for (const SlotShare& share : shares) {
    if (share.host != host) continue;
    const std::vector<uint32_t> slots = share.slots.ids();
    for (size_t rank = 0; rank < share.ranks; ++rank)
      by_rank.push_back(rank < slots.size() ? slots[rank] : share.host_slots + extra++);
  }
  return by_rank;
}

}  // namespace rankrun::plan
