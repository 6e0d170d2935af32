// Which rank runs on which host. A Layout is built by appending ranks in order, and then travels to every
// host. It stores repeating blocks, so its size follows the pattern of the placement, not the number of
// ranks.
#pragma once

#include <cstdint>
#include <map>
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
  // The hosts that have ranks. A position in this set is what ranks know as their node number.
  const IdSet& hosts() const { return hosts_; }
  HostId host_of(Rank rank) const;
  IdSet hosts_of(const IdSet& ranks) const;
  IdSet ranks_on(HostId host) const;
  // The ranks of each host in hosts().
  std::vector<IdSet> ranks_by_node() const;

  // The same ranks, with those of each host that is a key of `moves` on that key's value.
  Layout with_hosts_moved(const std::map<HostId, HostId>& moves) const;

  // The value of PMI_process_mapping: "(vector,(0,2,4))".
  std::string process_mapping() const;

  void serialize(auto& archive) { archive(blocks_, size_, hosts_); }

 private:
  std::vector<Block> blocks_;
  uint32_t size_ = 0;
  IdSet hosts_;
};

}  // namespace rankrun::plan
