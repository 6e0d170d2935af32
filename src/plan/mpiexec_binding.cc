#include "plan/mpiexec_binding.h"

#include <algorithm>

#include "base/text.h"

namespace rankrun::plan {
namespace {

std::vector<IdSet> cpus_by_depth(uint32_t depth, const IdSet& granted, size_t rank_count) {
  const std::vector<uint32_t> numbers = granted.ids();
  std::vector<IdSet> cpus(rank_count);
  for (size_t rank = 0; rank < rank_count; ++rank) {
    for (size_t i = 0; i < std::min<size_t>(depth, numbers.size()); ++i)
      cpus[rank].add(numbers[(rank * depth + i) % numbers.size()]);
  }
  return cpus;
}

// As with the kernel's own call, a set need only have one CPU that the job may use. Under Hydra, a rank whose
// CPUs all belong to other jobs is not bound.
Result<std::vector<IdSet>> cpus_by_list(const MpiexecBinding& request, const Hardware& hardware,
                                        const IdSet& granted, size_t rank_count) {
  std::vector<IdSet> cpus(rank_count);
  const size_t bound = request.is_hydras_list ? std::min(rank_count, request.listed.size()) : rank_count;
  for (size_t rank = 0; rank < bound; ++rank) {
    const IdSet& asked = request.listed[rank % request.listed.size()];
    cpus[rank] = asked.common(granted);
    if (!cpus[rank].empty()) continue;
    const bool host_has_them =
        std::ranges::any_of(hardware.cores, [&](const IdSet& core) { return core.overlaps(asked); });
    const bool may_stay_unbound = request.is_hydras_list && host_has_them;
    if (!may_stay_unbound) {
      return fail(format("CPUs {} were asked for local rank {}, and the job has CPUs {} there", asked.text(),
                         rank, granted.text()));
    }
  }
  return cpus;
}

}  // namespace

Result<std::vector<IdSet>> mpiexec_cpus(const MpiexecBinding& request, const Hardware& hardware,
                                        const IdSet& granted, size_t rank_count) {
  if (request.groups) return cpus_by_groups(*request.groups, hardware, granted, rank_count);
  if (request.domains) return cpus_by_domains(*request.domains, hardware, granted, rank_count);
  if (request.depth > 0) return cpus_by_depth(request.depth, granted, rank_count);
  return cpus_by_list(request, hardware, granted, rank_count);
}

}  // namespace rankrun::plan
