#include "plan/slot_claim.h"

#include <algorithm>

#include "plan/binding.h"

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

SlotHardware hardware_of_slots(uint32_t slots, const BindingFindings& findings) {
  SlotHardware found;
  if (slots == 0 || findings.granted.empty()) return found;
  const std::vector<IdSet> by_slot = findings.granted.divide(slots);
  size_t fewest_cores = SIZE_MAX;
  for (const IdSet& cpus : by_slot)
    fewest_cores = std::min(fewest_cores, units_within(findings.hardware, Level::kCore, cpus).size());
  found.cores_per_slot = static_cast<uint32_t>(std::max<size_t>(fewest_cores, 1));
  found.threads_per_slot = static_cast<uint32_t>(std::max<size_t>(findings.granted.size() / slots, 1));
  for (const RankResources& device : findings.gpus) {
    SlotHardware::Device& gpu = found.gpus.emplace_back(SlotHardware::Device{device.gpus.at(0)});
    for (uint32_t slot = 0; slot < slots; ++slot) {
      if (by_slot[slot % by_slot.size()].overlaps(device.cpus)) gpu.near_slots.add(slot);
    }
  }
  return found;
}

std::vector<std::string> gpus_of_shares(const std::vector<SlotShare>& shares, HostId host) {
  std::vector<std::string> names;
  for (const SlotShare& share : shares) {
    if (share.host == host) names.insert(names.end(), share.gpus.begin(), share.gpus.end());
  }
  return names;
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
