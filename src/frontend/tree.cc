#include "frontend/tree.h"

#include "os/host.h"
#include "plan/hosts.h"
#include "starters/support.h"

namespace rankrun::frontend {

Result<IdSet> hosts_named(const std::string& list, const job::HostNames& names) {
  plan::HostTable table;
  RANKRUN_TRY(table.add_list(list));
  IdSet chosen;
  for (const plan::Host& host : table.hosts()) {
    const std::string name = host.name == "localhost" ? os::host_name() : host.name;
    HostId id = 0;
    while (id < names.size() && !starters::is_same_host(names[id], name)) ++id;
    if (id == names.size()) {
      return fail(
          format("{} is not among the job's hosts, {}", name, printable(names.fold(IdSet::between(0, id)))));
    }
    chosen.add(id);
  }
  return chosen;
}

Result<plan::SlotClaim> claim_of_spawn(const plan::JobSpec& spec, const std::vector<std::string>& hosts,
                                       const job::HostNames& names) {
  plan::SlotClaim claim;
  for (size_t i = 0; i < spec.programs.size(); ++i) {
    RANKRUN_ASSIGN(IdSet chosen, hosts_named(hosts[i], names));
    claim.wishes.push_back({spec.programs[i].rank_count, std::move(chosen)});
  }
  return claim;
}

void set_layout(plan::JobSpec& spec, plan::Layout layout, const job::HostNames& names) {
  spec.layout = std::move(layout);
  spec.host_names = names.fold(spec.layout.hosts());
}

plan::Layout layout_of(const std::vector<plan::SlotShare>& shares) {
  plan::Layout layout;
  for (const plan::SlotShare& share : shares) layout.append(share.host, share.ranks);
  return layout;
}

}  // namespace rankrun::frontend
