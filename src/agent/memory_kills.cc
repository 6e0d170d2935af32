#include "agent/memory_kills.h"

#include <set>

#include "base/format.h"
#include "os/cgroup.h"
#include "os/processes.h"

namespace rankrun::agent {

// The host's counter rises for any job's kill. That of the job's own group says whether it was this one's.
std::string claim_memory_kill(uint64_t earlier_kills, uint64_t peak_memory_kib) {
  static std::set<uint64_t> claimed;  // by their numbers on the host's counter
  uint64_t number = earlier_kills + 1;
  while (claimed.contains(number)) ++number;
  if (number > os::out_of_memory_kills()) return "";
  const std::optional<os::MemoryGroup> group = os::own_memory_group();
  if (group && group->kills <= claimed.size()) return "";
  claimed.insert(number);
  const uint64_t used = peak_memory_kib >> 10;
  if (group) {
    return format(
        "It ran out of memory: the job's cgroup on that host is limited to {} MiB, and the rank's peak was "
        "{} MiB.",
        group->limit_bytes >> 20, used);
  }
  return format(
      "It probably ran out of memory: the kernel's out-of-memory killer has struck on that host, and the "
      "rank had used {} MiB.",
      used);
}

}  // namespace rankrun::agent
