#include "starters/slurm_distribution.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/text.h"
#include "starters/counts.h"

namespace rankrun::starters {
namespace {

// How many tasks a node gets before it is the next one's turn.
uint32_t tasks_in_a_turn(const Distribution& distribution) {
  if (distribution.kind == Distribution::Kind::kCyclic) return 1;
  return distribution.kind == Distribution::Kind::kPlane ? distribution.plane_size : UINT32_MAX;
}

std::vector<uint32_t> all_positions(size_t count) {
  std::vector<uint32_t> positions(count);
  std::iota(positions.begin(), positions.end(), 0);
  return positions;
}

}  // namespace

Result<Distribution> parse_distribution(std::string_view text, std::string_view plane_size) {
  using enum Distribution::Kind;
  const std::string lower = lowercase(trim(text));
  const std::string_view method = std::string_view(lower).substr(0, lower.find_first_of(":,"));
  if (method == "cyclic") return Distribution{kCyclic};
  if (method == "arbitrary" || method == "hostfile") return Distribution{kArbitrary};
  if (method == "plane" || method.starts_with("plane=")) {
    RANKRUN_ASSIGN(const uint32_t size,
                   parse_slots(method == "plane" ? plane_size : method.substr(method.find('=') + 1)));
    return Distribution{kPlane, size};
  }
  constexpr auto kBlockMethods =
      std::to_array<std::string_view>({"", "*", "block", "unknown", "pack", "nopack"});
  if (std::ranges::find(kBlockMethods, method) == kBlockMethods.end())
    return fail(format("{} is not a distribution", in_quotes(text)));
  return Distribution{method == "pack" || lower.ends_with(",pack") ? kPacked : kBlock};
}

std::vector<uint32_t> task_counts_in_planes(uint32_t plane_size, const std::vector<uint32_t>& room,
                                            uint64_t total) {
  std::vector<uint32_t> counts(room.size(), 1);
  uint64_t left = total - room.size();
  std::vector<uint32_t> open = all_positions(room.size());
  for (uint64_t round = 1; left > 0; ++round) {
    for (const uint32_t node : open) {
      const uint64_t most = std::min<uint64_t>(room[node], round * plane_size);
      const uint64_t added = std::min(most - counts[node], left);
      counts[node] += added;
      left -= added;
    }
    std::erase_if(open, [&](uint32_t node) { return counts[node] == room[node]; });
  }
  return counts;
}

std::vector<uint32_t> packed_slots(std::vector<uint32_t> room, uint64_t total) {
  for (uint32_t& slots : room) {
    slots = std::clamp<uint64_t>(total, 1, slots);
    total -= std::min<uint64_t>(total, slots);
  }
  return room;
}

std::vector<uint32_t> node_of_each_task(const Distribution& distribution, std::vector<uint32_t> counts) {
  std::vector<uint32_t> nodes;
  std::vector<uint32_t> open = all_positions(counts.size());
  while (!open.empty()) {
    for (const uint32_t node : open) {
      const uint32_t turn = std::min(counts[node], tasks_in_a_turn(distribution));
      nodes.insert(nodes.end(), turn, node);
      counts[node] -= turn;
    }
    std::erase_if(open, [&](uint32_t node) { return counts[node] == 0; });
  }
  return nodes;
}

}  // namespace rankrun::starters
