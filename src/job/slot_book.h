// Which slots and GPUs of which hosts are free, in a pool or among a launch's spawns. take() answers a claim
// with shares, which the job holds until they are passed to give_back(). The book keeps no queue, and does
// not know jobs.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "plan/slot_claim.h"

namespace rankrun::job {

class SlotBook {
 public:
  using Shares = std::vector<plan::SlotShare>;

  // The hosts whose slots, or whose GPUs, are being kept for a job that has waited long.
  struct Reserved {
    IdSet slots;
    IdSet gpus;
  };

  // Element h is the number of slots of host h.
  explicit SlotBook(std::vector<uint32_t> slots);

  // The shares of each request in turn; none, and nothing is taken, if the claim does not fit now.
  std::optional<Shares> take(const plan::SlotClaim& claim, const Reserved& reserved = {});
  void give_back(const Shares& shares);
  // With every slot and GPU free.
  bool could_fit(const plan::SlotClaim& claim) const;
  // Whether it would fit with every slot free, and the GPUs as they are.
  bool has_gpus_for(const plan::SlotClaim& claim) const;

  void add_host(uint32_t slots);
  void remove_host(HostId host);
  // Gives the slots of `alias`, all free, to `main`.
  void join(HostId alias, HostId main);
  // Until then the host has no GPU, and a slot is one CPU.
  void describe(HostId host, plan::SlotHardware hardware) { hosts_.at(host).hardware = std::move(hardware); }

  const std::vector<uint32_t>& slots() const { return slots_; }
  size_t free_count() const;
  size_t free_slots(HostId host) const { return hosts_.at(host).free.size(); }
  size_t gpu_count(HostId host) const { return hosts_.at(host).hardware.gpus.size(); }
  size_t free_gpu_count(HostId host) const { return free_gpus({}, host).size(); }
  uint32_t slots_per_rank(const plan::SlotClaim& claim, HostId host) const;

 private:
  struct Host {
    IdSet free;
    std::set<std::string> taken_gpus;
    plan::SlotHardware hardware;
  };

  bool take_request(const plan::SlotClaim& claim, const plan::SlotRequest& request, std::vector<HostId> hosts,
                    Shares& shares);
  bool deal(const plan::SlotClaim& claim, uint32_t ranks, std::vector<HostId> hosts, Shares& shares);
  plan::SlotShare take_on(const plan::SlotClaim& claim, HostId host, uint32_t ranks);
  std::vector<std::string> free_gpus(const plan::SlotClaim& claim, HostId host) const;
  // For how many ranks: by its GPUs alone, and by its slots too.
  uint32_t gpu_room_on(const plan::SlotClaim& claim, HostId host) const;
  uint32_t room_on(const plan::SlotClaim& claim, HostId host) const;
  SlotBook with_slots_free() const;

  std::vector<uint32_t> slots_;
  std::vector<Host> hosts_;
};

}  // namespace rankrun::job
