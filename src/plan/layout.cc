#include "plan/layout.h"

#include <algorithm>

#include "base/format.h"

namespace rankrun::plan {
namespace {

void add_ranks_of_block(const Layout::Block& block, HostId host, IdSet& ranks) {
  for (uint32_t round = 0; round < block.rounds; ++round) {
    const Rank first =
        block.first_rank + round * block.round_size() + (host - block.first_host) * block.per_host;
    ranks.add(IdSet::Range{first, first + block.per_host});
  }
}

}  // namespace

Layout Layout::from_counts(const std::vector<uint32_t>& counts) {
  Layout layout;
  for (HostId host = 0; host < counts.size(); ++host) layout.append(host, counts[host]);
  return layout;
}

void Layout::append_rounds(HostId first_host, uint32_t host_count, uint32_t per_host, uint32_t rounds) {
  if (host_count == 0 || per_host == 0 || rounds == 0) return;
  Block* last = blocks_.empty() ? nullptr : &blocks_.back();
  if (last != nullptr && last->rounds == 1 && rounds == 1 && last->per_host == per_host &&
      last->first_host + last->host_count == first_host) {
    last->host_count += host_count;
  } else {
    blocks_.push_back({size_, first_host, host_count, per_host, rounds});
  }
  size_ += host_count * per_host * rounds;
  hosts_.add(IdSet::Range{first_host, first_host + host_count});
}

HostId Layout::host_of(Rank rank) const {
  const Block& block = *std::prev(std::ranges::upper_bound(blocks_, rank, {}, &Block::first_rank));
  return host_in(block.first_host + (rank - block.first_rank) % block.round_size() / block.per_host);
}

IdSet Layout::hosts_of(const IdSet& ranks) const {
  if (ranks.size() == size_) return hosts_;
  IdSet hosts;
  for (const Rank rank : ranks.ids()) hosts.add(host_of(rank));
  return hosts;
}

IdSet Layout::ranks_on(HostId host) const {
  IdSet ranks;
  if (!hosts_.contains(host)) return ranks;
  const HostId seat = seat_of(host);
  for (const Block& block : blocks_) {
    if (seat >= block.first_host && seat < block.first_host + block.host_count)
      add_ranks_of_block(block, seat, ranks);
  }
  return ranks;
}

std::vector<IdSet> Layout::ranks_by_node() const {
  std::vector<IdSet> ranks(hosts_.size());
  for (const Block& block : blocks_) {
    for (HostId host = block.first_host; host < block.first_host + block.host_count; ++host) {
      add_ranks_of_block(block, host, ranks[seats().position(host)]);
    }
  }
  return ranks;
}

HostId Layout::seat_of(HostId host) const {
  const auto found = std::ranges::find(stand_ins_, host, &StandIn::host);
  return found == stand_ins_.end() ? host : found->seat;
}

HostId Layout::host_in(HostId seat) const {
  const auto found = std::ranges::find(stand_ins_, seat, &StandIn::seat);
  return found == stand_ins_.end() ? seat : found->host;
}

std::vector<HostId> Layout::nodes() const {
  std::vector<HostId> hosts = seats().ids();
  for (const StandIn& stand_in : stand_ins_) hosts[seats_.position(stand_in.seat)] = stand_in.host;
  return hosts;
}

void Layout::replace_host(HostId host, HostId spare) {
  if (stand_ins_.empty()) seats_ = hosts_;
  const HostId seat = seat_of(host);
  std::erase_if(stand_ins_, [seat](const StandIn& stand_in) { return stand_in.seat == seat; });
  stand_ins_.push_back({seat, spare});
  hosts_.remove(host);
  hosts_.add(spare);
}

Layout Layout::reseated(const std::function<std::optional<HostId>(HostId)>& new_seat) const {
  Layout moved;
  HostId seat = 0;
  uint32_t count = 0;
  for (const Block& block : blocks_) {
    for (uint32_t turn = 0; turn < block.rounds * block.host_count; ++turn) {
      const std::optional<HostId> next = new_seat(block.first_host + turn % block.host_count);
      if (!next) continue;
      if (*next != seat) {
        moved.append(seat, count);
        seat = *next;
        count = 0;
      }
      count += block.per_host;
    }
  }
  moved.append(seat, count);
  return moved;
}

Layout Layout::with_hosts_moved(const std::map<HostId, HostId>& moves) const {
  return reseated([&](HostId seat) {
    const HostId host = host_in(seat);
    const auto move = moves.find(host);
    return move == moves.end() ? host : move->second;
  });
}

Layout Layout::without_hosts(const IdSet& hosts) const {
  Layout smaller = reseated(
      [&](HostId seat) { return hosts.contains(host_in(seat)) ? std::nullopt : std::optional(seat); });
  for (const StandIn& stand_in : stand_ins_) {
    if (!hosts.contains(stand_in.host)) smaller.replace_host(stand_in.seat, stand_in.host);
  }
  return smaller;
}

std::string Layout::process_mapping() const {
  // Readers start the list again when it runs out, so a layout that only repeats one round needs no more.
  const auto continues_first = [&](const Block& block) {
    const Block& first = blocks_.front();
    const Rank offset = block.first_rank % first.round_size();
    const bool is_last_run = &block == &blocks_.back() && block.host_count == 1 && block.rounds == 1;
    return offset % first.per_host == 0 && block.first_host == first.first_host + offset / first.per_host &&
           (block.per_host == first.per_host || (is_last_run && block.per_host < first.per_host)) &&
           (block.rounds == 1 ? offset + block.round_size() <= first.round_size()
                              : offset == 0 && block.host_count == first.host_count);
  };
  const bool is_periodic = std::ranges::all_of(blocks_, continues_first);
  std::string mapping = "(vector";
  for (const Block& block : blocks_) {
    const uint32_t repeats = !is_periodic ? block.rounds : block.first_rank == 0 ? 1 : 0;
    for (uint32_t round = 0; round < repeats; ++round) {
      mapping += format(",({},{},{})", seats().position(block.first_host), block.host_count, block.per_host);
    }
  }
  return mapping + ")";
}

}  // namespace rankrun::plan
