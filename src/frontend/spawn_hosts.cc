#include "frontend/spawn_hosts.h"

#include <algorithm>

#include "os/files.h"
#include "plan/open_mpi_hosts.h"

namespace rankrun::frontend {
namespace {

// Either may be empty. Open MPI's forms take in those of Hydra's files.
Result<std::vector<plan::Host>> hosts_of_keys(const std::string& list, const std::string& path) {
  plan::open_mpi::HostList mentioned;
  RANKRUN_TRY(plan::open_mpi::read_host_option(list, mentioned));
  if (!path.empty()) {
    RANKRUN_ASSIGN(const std::string contents, os::read_file(path, plan::kMaxHostFileSize));
    RANKRUN_TRY(plan::open_mpi::read_host_file(contents, printable(path), mentioned));
    if (mentioned.mentions.empty()) return fail(format("{}: no host is listed", printable(path)));
  }
  plan::HostTable table;
  for (const plan::open_mpi::Mention& mention : mentioned.mentions) {
    if (mention.host.slots == 0) continue;
    RANKRUN_TRY(table.add(mention.host));
  }
  return table.hosts();
}

}  // namespace

bool names_host_files(const std::vector<plan::SpawnedProgram>& programs) {
  return std::ranges::any_of(programs, [](const plan::SpawnedProgram& program) {
    return !program.host_file.empty() || !program.added_host_file.empty();
  });
}

Result<SpawnHosts> read_spawn_hosts(const std::vector<plan::SpawnedProgram>& programs) {
  SpawnHosts hosts;
  for (const plan::SpawnedProgram& program : programs) {
    RANKRUN_ASSIGN(const auto added, hosts_of_keys(program.added_hosts, program.added_host_file));
    RANKRUN_ASSIGN(const auto filed, hosts_of_keys("", program.host_file));
    hosts.added.insert(hosts.added.end(), added.begin(), added.end());
    std::vector<std::string> names;
    for (const plan::Host& host : filed.empty() ? added : filed) names.push_back(host.name);
    hosts.lists.push_back(program.hosts.empty() ? join(names, ",") : program.hosts);
  }
  return hosts;
}

}  // namespace rankrun::frontend
