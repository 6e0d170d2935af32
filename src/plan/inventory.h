// The hosts that a launch may use, with all that the user's lists or the scheduler say about each.
//
// It is made before the first job is placed, by starters::Choice or from a pool's offer, and place_job()
// then drops the hosts that the command line rules out. Spawns and pools take their hosts from it, so no
// host file or allocation is read once ranks run.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/job_spec.h"
#include "plan/placement.h"

namespace rankrun::plan {

struct InventoryHost : Host {
  // The slots that spawns and pools may fill. It differs from `slots` only for Inventory::is_default.
  uint32_t capacity = 0;
  bool is_own = false;  // the front end runs its ranks itself, so it needs no agent

  // What a scheduler gave the job there, as far as it says.
  std::optional<uint32_t> allocated_slots;
  std::optional<uint32_t> scheduled_cpus;
  std::vector<IdSet> slot_cpus;
};

struct Inventory {
  std::vector<InventoryHost> hosts;  // a host's position is its HostId
  // No host is listed or allocated, so there is only this machine: one rank by default, and room for one on
  // each CPU.
  bool is_default = false;

  std::string starter;
  std::string scheduler;         // whose allocation this is; empty outside one
  NodeVariables node_variables;  // how a rank gets its own host's GPU list and the like

  // The scheduler's defaults for a job that lists no hosts: a host for each rank, and the number of ranks.
  std::vector<std::string> rank_order;
  std::optional<uint32_t> rank_count;
  // Held back from the placement. place_job() adds them to the end of `hosts`, with no capacity.
  std::vector<InventoryHost> spares;

  std::vector<std::string> names() const;
  std::vector<uint32_t> capacities() const;
  uint32_t total_capacity() const;  // at most kMaxRanks
};

// Moves the last `count` hosts to `spares`.
Result<> hold_back_spares(Inventory& inventory, uint32_t count);
bool is_spare(const Inventory& inventory, std::string_view name);

struct PlacedJob {
  // The job's hosts, in the order of their first ranks, and then those that are left for its spawns.
  Inventory inventory;
  Layout layout;
};

// Places a launch's first job. A host gets more ranks than it has allocated slots only if `may_exceed_slots`.
Result<PlacedJob> place_job(Inventory inventory, RankRequest request, bool may_exceed_slots);

}  // namespace rankrun::plan
