// What an mpirun command line says about placement, in Open MPI's own terms. The dialect fills it in, and
// plan/open_mpi_mapping.h follows it. Level::kNone stands for a whole host.
//
// Open MPI takes three steps: it maps processes to hosts and to units there (--map-by), numbers them
// (--rank-by), and binds each near its unit (--bind-to). Each step's default depends on the others.
#pragma once

#include <optional>
#include <vector>

#include "plan/binding_request.h"

namespace rankrun::plan::open_mpi {

struct MapRule {
  enum class Kind : uint8_t {
    kDefault,
    kSlot,      // fills each host
    kNode,      // shares the processes out evenly
    kUnit,      // fills each host, and deals over its units of `level`
    kPerUnit,   // `count` for each unit of `level`
    kSequence,  // one for each mention in the list of hosts
  };
  Kind kind = Kind::kDefault;
  Level level = Level::kNone;
  uint32_t count = 0;
  bool spans = false;  // kUnit: deals over the units of all hosts
};

struct RankRule {
  enum class Kind : uint8_t {
    kDefault,
    kSlot,  // host by host, as mapped
    kNode,  // one from each host in turn
    kUnit,  // host by host, one from each unit in turn
    kFill,  // host by host, unit by unit
    kSpan,  // one from each unit of all hosts in turn
  };
  Kind kind = Kind::kDefault;
  std::optional<Level> level;  // none: the mapping's
};

struct BindRule {
  std::optional<Level> level;  // Level::kNone: unbound
  bool to_cpu_list = false;
  bool may_overload = false;
};

struct Rules {
  bool is_version_5 = false;
  MapRule map;
  RankRule rank;
  BindRule bind;
  uint32_t per_socket = 0;  // --npersocket

  std::vector<uint32_t> cpu_list;  // positions of cores, or of hardware threads
  uint32_t cpu_list_items = 0;     // as written: "0-3,8" has two
  bool is_cpu_list_ordered = false;

  // The slots of a host that is listed without any: a number, or else one for each unit.
  uint32_t default_slots = 0;
  std::optional<Level> slot_level;  // none: a CPU
  bool forbids_oversubscription = false;
  uint32_t most_hosts = 0;  // 0: all
  bool needs_allocation = false;
  bool ignores_allocation = false;  // hosts and slots are as outside a scheduler's job
  bool has_app_file = false;
};

}  // namespace rankrun::plan::open_mpi
