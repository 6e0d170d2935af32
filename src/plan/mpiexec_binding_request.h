// How an mpiexec asks for its ranks' CPUs. Hydra, Intel MPI and PALS each have a rule of their own, and a
// request holds at most one. cli/mpiexec_binding.h fills it in, and plan/mpiexec_binding.h carries it out on
// each host.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/id_set.h"
#include "plan/level.h"

namespace rankrun::plan {

// So many neighbouring units of one kind, as in Hydra's "core:4" or "ib:2".
struct UnitGroup {
  Level level = Level::kNone;
  // In place of a level, the CPUs near each such device: "gpu", "gpu1", "ib", "ib0", "pci:0000:3b:00.0".
  std::string device;
  uint32_t count = 1;

  void serialize(auto& archive) { archive(level, device, count); }
};

// Hydra's -bind-to and -map-by. Ranks are dealt over the groups of `map`, and each takes the next group of
// `bind` that starts there.
struct GroupBinding {
  UnitGroup bind;
  UnitGroup map;

  void serialize(auto& archive) { archive(bind, map); }
};

// Intel MPI's I_MPI_PIN_*. Each rank gets one "domain" of CPUs.
struct DomainBinding {
  enum class Order : uint8_t {
    kBunch,    // each socket or NUMA node gets its share of consecutive ranks, next to each other
    kCompact,  // from the host's first CPU on
    kSpread,   // as kBunch, but at even distances
    kScatter,  // as kSpread, but consecutive ranks are on different sockets
  };
  // A domain is one unit of `level`, or else `size` CPUs. With neither, the ranks divide all CPUs.
  Level level = Level::kNone;
  uint32_t size = 0;
  Order order = Order::kBunch;
  Level cell = Level::kThread;  // only the first CPU of each such unit is used
  IdSet excluded;
  bool is_all_cores = false;  // "allcores", which widens or narrows its domains by the number of ranks
  std::vector<IdSet> listed;  // in place of all the above, if the job has any of these CPUs

  bool operator==(const DomainBinding&) const = default;
  void serialize(auto& archive) { archive(level, size, order, cell, excluded, is_all_cores, listed); }
};

struct MpiexecBinding {
  std::optional<GroupBinding> groups;
  std::optional<DomainBinding> domains;
  uint32_t depth = 0;           // each rank takes the next so many CPUs, by the kernel's numbers
  std::vector<IdSet> listed;    // the CPUs of each rank of a host
  bool is_hydras_list = false;  // ranks beyond it are not bound. PALS starts its list again

  // For each rank of a host, from the start again when they run out.
  std::vector<IdSet> memory_nodes;
  std::vector<std::string> gpus;  // each is a vendor's device list

  bool binds_cpus() const { return groups || domains || depth > 0 || !listed.empty(); }
  bool needs_devices() const { return groups && !groups->bind.device.empty(); }

  void serialize(auto& archive) {
    archive(groups, domains, depth, listed, is_hydras_list, memory_nodes, gpus);
  }
};

}  // namespace rankrun::plan
