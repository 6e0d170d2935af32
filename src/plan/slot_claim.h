// Asking for room on hosts that other jobs are using: in a pool, or for a spawn. The job makes a SlotClaim,
// with a SlotRequest for each group of its ranks, and job::SlotBook answers with SlotShares.
#pragma once

#include <string>
#include <vector>

#include "base/id_set.h"
#include "plan/binding_request.h"

namespace rankrun::plan {

struct SlotRequest {
  uint32_t ranks = 0;
  IdSet hosts;            // to choose from; none: any
  bool is_whole = false;  // on one host, which no other such request of the claim gets

  void serialize(auto& archive) { archive(ranks, hosts, is_whole); }
};

struct SlotClaim {
  std::vector<SlotRequest> requests;
  uint32_t cpus_per_rank = 1;
  bool may_wait = false;
  bool may_oversubscribe = false;  // once every slot that it could use is taken
  bool spreads = false;            // ranks are dealt to the hosts in turn
  bool counts_threads = false;     // a CPU is a hardware thread, and not a core
  uint32_t gpus_per_rank = 0;
  std::vector<std::string> listed_gpus;  // if the job has a device list: the only ones that it may get
  bool may_share_gpus = false;           // if it cannot fit otherwise
  bool shares_gpus = false;              // it takes all those of each host, for any number of ranks
  // For those who look at the pool.
  std::string job;
  std::string command;

  // Whether it cannot be judged by the numbers of slots alone.
  bool needs_hardware() const { return cpus_per_rank > 1 || gpus_per_rank > 0; }

  void serialize(auto& archive) {
    archive(requests, cpus_per_rank, may_wait, may_oversubscribe, spreads, counts_threads, gpus_per_rank,
            listed_gpus, may_share_gpus, shares_gpus, job, command);
  }
};

// Consecutive ranks of one request.
struct SlotShare {
  HostId host = 0;
  uint32_t ranks = 0;
  IdSet slots;  // fewer than the ranks need, if oversubscribed
  uint32_t host_slots = 0;
  std::vector<std::string> gpus;  // as the vendor's device list names them, rank after rank

  void serialize(auto& archive) { archive(host, ranks, slots, host_slots, gpus); }
};

// What lies behind the slots of a host.
struct SlotHardware {
  struct Device {
    std::string name;
    IdSet near_slots;
  };
  uint32_t cores_per_slot = 1;
  uint32_t threads_per_slot = 1;
  std::vector<Device> gpus;
};

// `findings` answer a BindingRequest that `lists_gpus`.
SlotHardware hardware_of_slots(uint32_t slots, const BindingFindings& findings);

// The GPUs that `shares` give on `host`, rank after rank.
std::vector<std::string> gpus_of_shares(const std::vector<SlotShare>& shares, HostId host);

// The CPUs of each rank that `shares` put on `host`: slots divide the host's CPUs evenly, in order.
std::vector<IdSet> cpus_of_shares(const std::vector<SlotShare>& shares, HostId host, const IdSet& cpus);

// The slot of each such rank, where a rank takes one. Those that found none free follow the host's last.
std::vector<uint32_t> slots_of_shares(const std::vector<SlotShare>& shares, HostId host);

}  // namespace rankrun::plan
