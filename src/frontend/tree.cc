#include "frontend/tree.h"

#include "base/shell_words.h"
#include "os/host.h"
#include "plan/hosts.h"
#include "starters/support.h"

namespace rankrun::frontend {
namespace {

Result<IdSet> hosts_named(const std::string& list, const job::HostNames& names, const IdSet& permitted) {
  plan::HostTable table;
  RANKRUN_TRY(table.add_list(list));
  IdSet chosen;
  for (const plan::Host& host : table.hosts()) {
    const auto id = host_named(host.name, names);
    if (!id || !permitted.contains(*id))
      return fail(format("{} is not among the job's hosts, {}", host.name, printable(names.fold(permitted))));
    chosen.add(*id);
  }
  return chosen.empty() ? permitted : chosen;
}

}  // namespace

std::optional<HostId> host_named(const std::string& name, const job::HostNames& names) {
  const std::string wanted = name == "localhost" ? os::host_name() : name;
  for (HostId id = 0; id < names.size(); ++id) {
    if (names[id] == wanted) return names.main_host(id);
  }
  for (HostId id = 0; id < names.size(); ++id) {
    if (starters::is_same_host(names[id], wanted)) return names.main_host(id);
  }
  return std::nullopt;
}

bool spreads_ranks(const cli::Request& request) {
  using enum plan::Mapping::Kind;
  return request.ranks_per_host || request.mapping.kind == kCyclic || request.mapping.kind == kEven;
}

Result<plan::SlotClaim> claim_of_spawn(const plan::JobSpec& spec, const std::vector<std::string>& hosts,
                                       const job::HostNames& names, const IdSet& permitted) {
  plan::SlotClaim claim;
  for (size_t i = 0; i < spec.programs.size(); ++i) {
    RANKRUN_ASSIGN(IdSet chosen, hosts_named(hosts[i], names, permitted));
    claim.requests.push_back({spec.programs[i].rank_count, std::move(chosen)});
  }
  return claim;
}

std::string command_of(const plan::JobSpec& spec) {
  std::vector<std::string> commands;
  commands.reserve(spec.programs.size());
  for (const plan::Program& program : spec.programs) commands.push_back(command_text(program.arguments));
  return join(commands, " : ");
}

plan::Layout layout_of(const std::vector<plan::SlotShare>& shares) {
  plan::Layout layout;
  for (const plan::SlotShare& share : shares) layout.append(share.host, share.ranks);
  return layout;
}

}  // namespace rankrun::frontend
