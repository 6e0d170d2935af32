// The environment of a rank, built from the caller's (docs/environment.md).
#pragma once

#include <functional>
#include <string>

#include "plan/job_spec.h"

namespace rankrun::plan {

struct HostFacts {
  HostId id = 0;
  std::string name;
  bool is_remote = false;   // reached through a starter, so it has a session of its own
  Environment environment;  // the agent's
  std::string user;         // if the host list names one
  IdSet cpus;               // that the job may use here
  std::vector<IdSet> slot_cpus;
  std::string system_name;  // what the host calls itself
};

struct RankPlace {
  Rank rank = 0;
  uint32_t local_rank = 0;
  uint32_t local_size = 0;
  uint32_t node = 0;
};

bool is_oversubscribed(const JobSpec& spec, const HostFacts& host);

// Told the name of each stage, and the environment after it.
using StageObserver = std::function<void(std::string_view, const Environment&)>;

// What all ranks share on this host, before built-in settings, the policy and --env.
Environment inherited_environment(const JobSpec& spec, const HostFacts& host,
                                  const StageObserver& observer = {});
// The same with --env and --unset: what the user asked for, whatever the policy makes of it.
Environment host_environment(const JobSpec& spec, const Program& program, const HostFacts& host);

void apply_edits(Environment& environment, const std::vector<VariableEdit>& edits);

// Who the rank is. These always win, since a wrong one breaks the job.
void add_identity(Environment& environment, const JobSpec& spec, const RankPlace& place);

}  // namespace rankrun::plan
