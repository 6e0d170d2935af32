// A starter knows one way to get an agent running on a host, and, if it belongs to a scheduler, how to read
// that scheduler's allocation. Each is a file of its own, and a row in the table in choice.cc.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/environment.h"
#include "plan/hosts.h"
#include "plan/job_spec.h"
#include "plan/tree_settings.h"

namespace rankrun::starters {

struct LaunchContext {
  Environment environment;
  std::vector<plan::Host> listed;  // by the user
  std::vector<std::string> ssh_command;
  std::string host_name;  // of this machine
};

struct Fitness {
  bool applies = false;
  std::string reason;
};

struct Allocation {
  std::vector<plan::Host> hosts;
  std::vector<std::string> rank_order;  // a host for each slot, where the scheduler gives an order
  std::optional<uint32_t> rank_count;   // that the job asked for, if fewer than the slots
  std::map<std::string, std::vector<IdSet>> slot_cpus;  // by host, where the scheduler says
};

struct Start {
  plan::StartMethod method;
  Environment environment;                     // for the command
  std::map<std::string, std::string> handles;  // by host: what the command calls it, if not by its name
  plan::NodeVariables node_variables;
};

struct Starter {
  std::string_view name;
  int priority;  // the highest that applies wins
  Fitness (*assess)(const LaunchContext&);
  Result<Allocation> (*read_allocation)(const LaunchContext&);  // null without a scheduler
  Result<Start> (*prepare)(const LaunchContext&, const std::vector<plan::Host>& hosts);
  bool starts_own_host = false;  // otherwise the front end runs its own host's ranks
};

extern const Starter kLocal, kSsh, kSlurm, kLsf, kPbs, kGridEngine, kFlux;

}  // namespace rankrun::starters
