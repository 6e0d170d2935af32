#include "job/moved_job.h"

#include "base/format.h"
#include "base/host_list.h"

namespace rankrun::job {

void set_layout(plan::JobSpec& spec, plan::Layout layout, const HostNames& names) {
  spec.layout = std::move(layout);
  std::vector<std::string> nodes;
  for (const HostId host : spec.layout.nodes()) nodes.push_back(names[host]);
  spec.host_names = fold_host_list(nodes);
  // A host need not be able to resolve its own name.
  if (spec.binding.torch_variables)
    spec.binding.master_address = nodes.size() == 1 ? "127.0.0.1" : names.address(spec.layout.host_of(0));
}

Result<plan::JobSpec> without_hosts(plan::JobSpec spec, const IdSet& hosts, const HostNames& names) {
  IdSet kept = IdSet::between(0, spec.layout.size());
  for (const HostId host : hosts.ids()) kept.remove(spec.layout.ranks_on(host));

  Rank first = 0;
  for (plan::Program& program : spec.programs) {
    const IdSet its_ranks = IdSet::between(first, first + program.rank_count);
    first += program.rank_count;
    program.rank_count = static_cast<uint32_t>(its_ranks.common(kept).size());
    if (program.rank_count == 0)
      return fail(format("{} would have no rank", in_quotes(program.arguments.front())));
  }

  plan::BindingRequest& binding = spec.binding;
  if (binding.listed_by_rank && !binding.listed.empty()) {
    const std::vector<plan::CpuChoice> by_old_rank = std::exchange(binding.listed, {});
    for (const Rank rank : kept.ids()) binding.listed.push_back(by_old_rank[rank % by_old_rank.size()]);
  }
  if (binding.open_mpi) {
    for (Rank& start : binding.open_mpi->program_starts) start = kept.position(start);
    const IdSet unbound = std::exchange(binding.open_mpi->unbound_ranks, {});
    for (const Rank rank : unbound.common(kept).ids())
      binding.open_mpi->unbound_ranks.add(kept.position(rank));
  }
  spec.universe_size -= std::min(spec.universe_size, spec.layout.size() - static_cast<uint32_t>(kept.size()));
  set_layout(spec, spec.layout.without_hosts(hosts), names);
  spec.streams.input_ranks = spec.streams.input_ranks.common(IdSet::between(0, spec.layout.size()));
  return spec;
}

}  // namespace rankrun::job
