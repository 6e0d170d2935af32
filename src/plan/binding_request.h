// How ranks are to be bound on each host, and what each host reports back about it.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/environment.h"
#include "base/hardware.h"
#include "plan/level.h"
#include "plan/mpiexec_binding_request.h"

namespace rankrun::plan {

enum class MemoryBinding : uint8_t { kNone, kLocal, kPreferred, kInterleave };
inline constexpr auto kMemoryBindingNames =
    std::to_array<std::string_view>({"none", "local", "preferred", "interleave"});

// Cores by their position in a socket, or in the host.
struct CorePick {
  std::optional<uint32_t> socket;
  IdSet cores;                  // empty: all
  bool counts_threads = false;  // the positions are those of hardware threads

  void serialize(auto& archive) { archive(socket, cores, counts_threads); }
};

// CPUs that the user has named, in either way.
struct CpuChoice {
  IdSet cpus;
  std::vector<CorePick> picks;

  void serialize(auto& archive) { archive(cpus, picks); }
};

// Binding as Open MPI does it, with every default settled. See plan/open_mpi_binding.h.
struct OpenMpiBinding {
  // In which order a host's ranks take the places that were mapped.
  enum class Order : uint8_t { kAsMapped, kUnitsInTurn, kUnitByUnit };
  // What `cpu_list` is: the CPUs to choose from, every rank's CPUs, or a CPU for each rank of a host.
  enum class ListUse : uint8_t { kLimit, kShared, kOneEach };

  bool is_version_5 = false;
  Level map_level = Level::kNone;  // kNone: the whole host
  uint32_t per_unit = 0;           // 0: the units take turns
  Order order = Order::kAsMapped;
  Level order_level = Level::kNone;
  Level level = Level::kCore;
  bool is_required = false;  // otherwise ranks that do not fit on their host are left unbound
  bool may_overload = false;
  std::vector<uint32_t> cpu_list;
  ListUse list_use = ListUse::kLimit;
  std::vector<Rank> program_starts;  // the first rank of each program but the first
  IdSet unbound_ranks;               // a host that has one of these binds none

  void serialize(auto& archive) {
    archive(is_version_5, map_level, per_unit, order, order_level, level, is_required, may_overload, cpu_list,
            list_use, program_starts, unbound_ranks);
  }
};

// Hydra's "binding=" in a host file.
struct BindingOfHosts {
  IdSet hosts;
  MpiexecBinding rule;
  MemoryBinding memory = MemoryBinding::kNone;

  void serialize(auto& archive) { archive(hosts, rule, memory); }
};

struct BindingRequest {
  std::optional<Level> level;   // none given: unbound, but for GPUs and the scheduler's own word
  uint32_t cpus_per_rank = 0;   // 0: not given
  bool counts_threads = false;  // a CPU is a hardware thread and not a core; so too with Level::kThread
  bool sets_thread_count = false;
  // Ranks are dealt over the units of this level, `spread_run` at a time.
  Level spread = Level::kNone;
  uint32_t spread_run = 1;
  uint32_t assumed_units = 0;     // of `spread`, if the number of ranks was derived from the launch host's
  IdSet only_cores;               // by position; empty: all
  std::vector<CpuChoice> listed;  // for each rank of a host, from the start again when it runs out
  bool listed_by_rank = false;    // for each rank of the job instead
  bool may_share = false;
  std::optional<OpenMpiBinding> open_mpi;  // in place of `level` and `spread`
  MemoryBinding memory = MemoryBinding::kNone;
  MpiexecBinding mpiexec;                // if it binds CPUs, it does so in place of all the above
  bool needs_all_levels = false;         // see Level
  std::vector<BindingOfHosts> of_hosts;  // see on_host()

  uint32_t gpus_per_rank = 0;
  bool gpu_peers = false;
  bool follows_slurm_gpus = false;  // each rank gets those that srun would give it; see plan/slurm_gpus.h
  Environment device_lists;         // from the command line; they replace those that a host has

  bool report = false;
  bool describe = false;    // fill in the findings, for --dry-run
  bool lists_gpus = false;  // with `describe`, for a pool
  bool torch_variables = false;
  uint32_t pals_depth = 0;  // if not 0, ranks get the variables that PALS sets
  std::string master_address;

  // This request, with the host's own binding if it has one.
  BindingRequest on_host(HostId host) const;
  bool binds_cpus() const {
    return level.value_or(Level::kNone) != Level::kNone || !listed.empty() || !only_cores.empty() ||
           (!level && gpus_per_rank > 0) || open_mpi || mpiexec.binds_cpus();
  }
  bool gives_gpus() const { return gpus_per_rank > 0 || !mpiexec.gpus.empty(); }
  bool needs_hardware() const {
    return binds_cpus() || gives_gpus() || memory != MemoryBinding::kNone || assumed_units > 0;
  }

  void serialize(auto& archive) {
    archive(level, cpus_per_rank, counts_threads, sets_thread_count, spread, spread_run, assumed_units,
            only_cores, listed, listed_by_rank, may_share, memory, gpus_per_rank, gpu_peers,
            follows_slurm_gpus, device_lists, report, describe, lists_gpus, torch_variables, master_address,
            open_mpi, mpiexec, needs_all_levels, pals_depth, of_hosts);
  }
};

// What one rank is given.
struct RankResources {
  IdSet cpus;  // empty: unbound
  IdSet memory_nodes;
  std::vector<std::string> gpus;  // as the vendor's device list names them

  void serialize(auto& archive) { archive(cpus, memory_nodes, gpus); }
};

// What rank 0's host decides for every host.
struct BindingAgreement {
  uint16_t master_port = 0;

  void serialize(auto& archive) { archive(master_port); }
};

struct BindingFindings {
  BindingAgreement agreement;
  // Only if the request says `describe`:
  Hardware hardware;
  IdSet granted;
  std::vector<RankResources> all_resources;  // for each rank of the host
  std::optional<uint32_t> cpu_quota;

  std::vector<RankResources> gpus;  // with `lists_gpus`: each that a job could get, with the CPUs near it

  void serialize(auto& archive) { archive(agreement, hardware, granted, all_resources, cpu_quota, gpus); }
};

}  // namespace rankrun::plan
