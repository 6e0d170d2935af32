// Which slots of which hosts are free, in a pool or among a launch's spawns. take() answers a claim with
// shares, which the job holds until they are passed to give_back(). The book keeps no queue, and does not
// know jobs.
#pragma once

#include <optional>
#include <vector>

#include "plan/slot_claim.h"

namespace rankrun::job {

class SlotBook {
 public:
  using Shares = std::vector<plan::SlotShare>;

  // Element h is the number of slots of host h.
  explicit SlotBook(std::vector<uint32_t> slots);

  // The shares of each request in turn; none, and nothing is taken, if the claim does not fit now.
  std::optional<Shares> take(const plan::SlotClaim& claim);
  void give_back(const Shares& shares);
  // With every slot free.
  bool could_fit(const plan::SlotClaim& claim) const { return SlotBook(slots_).take(claim).has_value(); }
  void add_host(uint32_t slots);
  void remove_host(HostId host);
  // Gives the slots of `alias`, all free, to `main`.
  void join(HostId alias, HostId main);

  const std::vector<uint32_t>& slots() const { return slots_; }
  size_t free_count() const;

 private:
  bool take_request(const plan::SlotClaim& claim, const plan::SlotRequest& request, IdSet& given_whole,
                    Shares& shares);
  bool deal(const plan::SlotClaim& claim, uint32_t ranks, std::vector<HostId> hosts, Shares& shares);
  plan::SlotShare take_on(HostId host, uint32_t ranks, uint32_t slots_per_rank);

  std::vector<uint32_t> slots_;
  std::vector<IdSet> free_;
};

}  // namespace rankrun::job
