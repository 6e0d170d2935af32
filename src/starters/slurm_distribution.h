// The order in which Slurm's srun lays a job's tasks on its nodes, by the job's --distribution.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace rankrun::starters {

// The part of --distribution that concerns nodes.
struct Distribution {
  enum class Kind : uint8_t { kBlock, kPacked, kCyclic, kPlane, kArbitrary };
  Kind kind = Kind::kBlock;
  uint32_t plane_size = 1;
};

// From the values of SLURM_DISTRIBUTION and SLURM_DIST_PLANESIZE, which may be empty.
Result<Distribution> parse_distribution(std::string_view text, std::string_view plane_size);

// These two share `total` tasks among nodes. Each has `room` for at least one, and together they have enough.
// In planes, every node gets one task, and then they are filled a plane at a time, in turns.
std::vector<uint32_t> task_counts_in_planes(uint32_t plane_size, const std::vector<uint32_t>& room,
                                            uint64_t total);
// Packed, they are filled one after another. A node that no task reaches keeps one slot.
std::vector<uint32_t> packed_slots(std::vector<uint32_t> room, uint64_t total);

// The position of each task's node, for any kind but kArbitrary.
std::vector<uint32_t> node_of_each_task(const Distribution& distribution, std::vector<uint32_t> counts);

}  // namespace rankrun::starters
