// From a request and this machine's state to everything that a launch needs.
//
// make_launch_plan() takes three steps: it resolves the hosts (host_inventory.h), places the ranks
// (rank_placement.h), and describes the job and the start of its agents. It starts nothing.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/request.h"
#include "frontend/host_inventory.h"
#include "job/host_names.h"
#include "links/agent_source.h"
#include "plan/rank_environment.h"

namespace rankrun::frontend {

// Names the socket of the pool that a launch runs in.
inline constexpr std::string_view kPoolVariable = "RANKRUN_POOL";

// How some hosts of the inventory come to run ranks. Both parts are empty in a pool.
struct AgentPlan {
  std::optional<plan::HostFacts> own_host;  // if ranks run under the front end itself
  links::TreeSetup tree;                    // for the hosts that need an agent
};

// The hosts, and the agents that are started first.
struct TreePlan : AgentPlan {
  ResolvedHosts hosts;
  job::HostNames names{{}};  // of the whole inventory
};

struct LaunchPlan : TreePlan {
  Shared<plan::JobSpec> spec;
};

// Checks --agent-path. Without one, the agents are this very program.
Result<> settle_agent_path(plan::TreeSettings& settings);

// What this process would pass on to a plain command that had these variables.
plan::Inheritance inheritance_from(const Environment& caller);
// For plan::JobSpec::fabric_key.
std::string new_fabric_key();
// A job with a fresh id, and without its programs and hosts.
plan::JobSpec new_job(const cli::Request& request, const Environment& caller);

// `pool` is as for resolve_hosts(). `notes` gets what -v shows, even when the plan fails.
Result<LaunchPlan> make_launch_plan(const cli::Request& request, const Environment& caller,
                                    const plan::Inventory* pool, std::vector<std::string>& notes);

// A plan with an agent for every host, and no job. Of `request`, only the hosts and the way to them count.
Result<TreePlan> make_tree_plan(const cli::Request& request, const Environment& caller);

// For the hosts `wanted` of the inventory. `earlier_command` is as in starters::StartRequest.
Result<AgentPlan> plan_agents(const ResolvedHosts& hosts, const IdSet& wanted,
                              const plan::TreeSettings& settings,
                              const std::vector<std::string>& earlier_command = {});

}  // namespace rankrun::frontend
