// Gives each rank the host that Open MPI 4 or 5 would, and settles how the hosts will bind them.
//
// frontend/open_mpi_placement.h calls map_job() with the hosts that the launch may use. Open MPI counts each
// host's cores and sockets before it maps. Here `units` answers such questions, and the result says whether
// an answer made a difference, so that the caller can map again with better ones.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "plan/inventory.h"
#include "plan/open_mpi_hosts.h"
#include "plan/open_mpi_rules.h"

namespace rankrun::plan::open_mpi {

struct ProgramToMap {
  std::optional<uint32_t> rank_count;
  const HostList* list = nullptr;  // null: any host. Programs may share one
};

struct JobToMap {
  Rules rules;
  std::vector<ProgramToMap> programs;
  std::vector<HostTurn> rank_file;   // a host for each rank, if there is one
  std::optional<uint32_t> per_host;  // -N
  uint32_t cpus_per_rank = 0;
  bool counts_threads = false;
  bool oversubscribes = false;
};

// Every name in the job's lists and rank file is relative, or is that of one of `hosts` to the letter.
struct Machines {
  std::vector<InventoryHost> hosts;
  bool are_allocated = false;  // their slots are a scheduler's or a pool's, and a list can only lower them
  const HostList* default_list = nullptr;  // that `hosts` come from, if it is the default host file
  std::optional<HostId> own;               // the launch host
  bool leaves_out_own = false;
  std::function<uint32_t(HostId, Level)> units;
  std::function<std::optional<uint32_t>(HostId)> cpu_quota = [](HostId) { return std::nullopt; };
};

struct MappedJob {
  std::vector<HostTurn> turns;
  IdSet used_hosts;
  std::vector<uint32_t> slots;            // of each host
  std::optional<OpenMpiBinding> binding;  // none: unbound, or as `listed` or the rank file says
  std::vector<CpuChoice> listed;          // for each rank, if a file for --map-by seq gives CPUs
  bool relies_on_units = false;
};

Result<MappedJob> map_job(const JobToMap& job, const Machines& machines);

}  // namespace rankrun::plan::open_mpi
