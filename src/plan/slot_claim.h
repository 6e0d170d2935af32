// Asking for room on hosts that other jobs are using: in a pool, or for a spawn. The job makes a SlotClaim,
// with a SlotRequest for each group of its ranks, and job::SlotBook answers with SlotShares.
#pragma once

#include <vector>

#include "base/id_set.h"

namespace rankrun::plan {

struct SlotRequest {
  uint32_t ranks = 0;
  IdSet hosts;            // to choose from; none: any
  bool is_whole = false;  // on one host, which no other such request of the claim gets

  void serialize(auto& archive) { archive(ranks, hosts, is_whole); }
};

struct SlotClaim {
  std::vector<SlotRequest> requests;
  uint32_t slots_per_rank = 1;
  bool may_wait = false;
  bool may_oversubscribe = false;  // once every slot that it could use is taken
  bool spreads = false;            // ranks are dealt to the hosts in turn

  void serialize(auto& archive) { archive(requests, slots_per_rank, may_wait, may_oversubscribe, spreads); }
};

// Consecutive ranks of one request.
struct SlotShare {
  HostId host = 0;
  uint32_t ranks = 0;
  IdSet slots;  // fewer than the ranks need, if oversubscribed
  uint32_t host_slots = 0;

  void serialize(auto& archive) { archive(host, ranks, slots, host_slots); }
};

// The CPUs of each rank that `shares` put on `host`: slots divide the host's CPUs evenly, in order.
std::vector<IdSet> cpus_of_shares(const std::vector<SlotShare>& shares, HostId host, const IdSet& cpus);

// The slot of each such rank, where a rank takes one. Those that found none free follow the host's last.
std::vector<uint32_t> slots_of_shares(const std::vector<SlotShare>& shares, HostId host);

}  // namespace rankrun::plan
