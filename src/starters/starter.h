// A starter knows one way to get an agent running on a host, and, if it belongs to a scheduler, how to read
// that scheduler's allocation. Each is a file of its own, and a row in the table in choice.cc.
//
// Choice calls `assess` of every starter, and `read_allocation` and then `consult` of the one whose job this
// is. It calls `prepare` each time that agents are needed: for the first job, and for a spawn onto further
// hosts.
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

// Where the launch takes place.
struct LaunchContext {
  Environment environment;
  std::vector<plan::Host> listed;  // by the user
  std::vector<std::string> ssh_command;
  std::string host_name;                       // of this machine
  std::vector<std::string> starter_arguments;  // more words for the command that starts agents
  bool follows_job_distribution = false;       // ranks lie as Slurm's --distribution says, and not in blocks
  bool wants_cpu_counts = false;               // even if they cost a question to the scheduler's server
  bool starts_through_scheduler = false;       // and not by ssh; Choice sets it
  bool keeps_ssh_to_allocation = true;
};

// Whether a starter can be used here, and why or why not.
struct Fitness {
  bool applies = false;
  std::string reason;
};

struct Allocation {
  std::vector<plan::Host> hosts;
  std::vector<std::string> rank_order;  // a host for each slot, where the scheduler gives an order
  std::optional<uint32_t> rank_count;   // that the job asked for, if fewer than the slots

  // These three are by host, where the scheduler says.
  std::map<std::string, std::vector<IdSet>> slot_cpus;
  std::map<std::string, uint32_t> cpu_counts;
  std::map<std::string, std::string> handles;  // as in Start
  std::vector<std::string> cpu_count_names;    // as in plan::NodeVariables
  // For each component of a Slurm job: the options with which a step gets all its GPUs, if it needs any.
  std::vector<std::vector<std::string>> gpu_options;
  // A Slurm job that is known to have asked for GPUs and the like only by node, if at all.
  bool has_resources_by_node = false;
  std::vector<std::string> warnings;  // for the user
};

// Agents are wanted on `hosts`. That may be hours into the job, when the allocation's files have gone.
struct StartRequest {
  const LaunchContext& context;
  const Allocation& allocation;
  const std::vector<plan::Host>& hosts;
  const std::vector<std::string>& earlier_command;  // of the launch's last start; empty for the first
};

struct Start {
  plan::StartMethod method;
  Environment environment;                     // for the command
  std::map<std::string, std::string> handles;  // by host: what the command calls it, if not by its name
};

struct Starter {
  std::string_view name;
  int priority;  // the highest that applies wins
  Fitness (*assess)(const LaunchContext&);
  Result<Allocation> (*read_allocation)(const LaunchContext&);  // null without a scheduler
  Result<Start> (*prepare)(const StartRequest&);
  plan::NodeVariables (*node_variables)() = nullptr;  // null if the command sets none for each host
  bool starts_own_host = false;                       // otherwise the front end runs its own host's ranks
  // Adds what only the scheduler's server knows. Null if the job's variables and files say all.
  void (*consult)(const LaunchContext&, Allocation&) = nullptr;
};

extern const Starter kLocal, kSsh, kSlurm, kLsf, kPbs, kGridEngine, kFlux, kJoin;

}  // namespace rankrun::starters
