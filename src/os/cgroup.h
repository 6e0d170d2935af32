// The limits that this process's control groups set, in either version of cgroups. Slurm and container
// runtimes make them.
#pragma once

#include <cstdint>
#include <optional>

namespace rankrun::os {

struct MemoryGroup {
  uint64_t limit_bytes = 0;  // the lowest of its own and its ancestors'
  uint64_t kills = 0;        // of its processes, for lack of memory
};

// None unless some group limits this process's memory.
std::optional<MemoryGroup> own_memory_group();

// How many CPUs' worth of time it may use, rounded up. None if there is no quota.
std::optional<uint32_t> own_cpu_quota();

// `count`, or the quota if that is lower.
uint32_t within_cpu_quota(uint32_t count);

}  // namespace rankrun::os
