// Which rank runs on which host. A Layout is built by appending ranks in order, and then travels to every
// host. It stores repeating blocks, so its size follows the pattern of the placement, not the number of
// ranks.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/id_set.h"

namespace rankrun::plan {

inline constexpr uint32_t kMaxRanks = 1U << 24;

class Layout {
 public:
  // Consecutive hosts that each take `per_host` consecutive ranks, gone over `rounds` times.
  struct Block {
    Rank first_rank = 0;
    HostId first_host = 0;
    uint32_t host_count = 0;
    uint32_t per_host = 0;
    uint32_t rounds = 1;

    uint32_t round_size() const { return host_count * per_host; }
    void serialize(auto& archive) { archive(first_rank, first_host, host_count, per_host, rounds); }
  };

  // counts[h] consecutive ranks on host h.
  static Layout from_counts(const std::vector<uint32_t>& counts);

  // Gives the next `count` ranks to `host`.
  void append(HostId host, uint32_t count) { append_rounds(host, 1, count, 1); }
  // Deals the next ranks over `host_count` hosts, `per_host` at a time, `rounds` times.
  void append_rounds(HostId first_host, uint32_t host_count, uint32_t per_host, uint32_t rounds);

  uint32_t size() const { return size_; }
  // The hosts that have ranks.
  const IdSet& hosts() const { return hosts_; }
  // What ranks know as their node number: the host's position in hosts(), or that of the host it stands in
  // for.
  uint32_t node_of(HostId host) const { return seats().position(seat_of(host)); }
  // The hosts by node number.
  std::vector<HostId> nodes() const;
  HostId host_of(Rank rank) const;
  IdSet hosts_of(const IdSet& ranks) const;
  IdSet ranks_on(HostId host) const;
  // The ranks of each host in nodes().
  std::vector<IdSet> ranks_by_node() const;

  // The same ranks, with those of each host that is a key of `moves` on that key's value.
  Layout with_hosts_moved(const std::map<HostId, HostId>& moves) const;

  // `spare`, which has no ranks, takes those of `host` and its node number.
  void replace_host(HostId host, HostId spare);
  // The other hosts' ranks, numbered again in their order.
  Layout without_hosts(const IdSet& hosts) const;
  // The value of PMI_process_mapping: "(vector,(0,2,4))".
  std::string process_mapping() const;

  void serialize(auto& archive) { archive(blocks_, size_, hosts_, seats_, stand_ins_); }

 private:
  // Blocks go on naming a host that has been replaced. That name is the "seat" of the host that stands in.
  struct StandIn {
    HostId seat = 0;
    HostId host = 0;

    void serialize(auto& archive) { archive(seat, host); }
  };

  const IdSet& seats() const { return stand_ins_.empty() ? hosts_ : seats_; }
  HostId seat_of(HostId host) const;
  HostId host_in(HostId seat) const;
  // Each run of ranks goes to the seat that `new_seat` gives for its own, or is left out.
  Layout reseated(const std::function<std::optional<HostId>(HostId)>& new_seat) const;

  std::vector<Block> blocks_;
  uint32_t size_ = 0;
  IdSet hosts_;
  IdSet seats_;  // only if there are stand-ins
  std::vector<StandIn> stand_ins_;
};

}  // namespace rankrun::plan
