// The environment of a rank, built from the caller's (docs/environment.md). Each host begins with
// inherited_environment(), applies the policy and --env, and ends with add_identity() for each rank.
#pragma once

#include <functional>
#include <string>

#include "plan/job_spec.h"

namespace rankrun::plan {

// What an agent knows about its own host.
struct HostFacts {
  HostId id = 0;
  std::string name;
  bool is_remote = false;   // reached through a starter, so it has a session of its own
  Environment environment;  // the agent's
  std::string user;         // if the host list names one
  IdSet cpus;               // that the job may use here
  std::vector<IdSet> slot_cpus;
  std::string system_name;                 // what the host calls itself
  std::optional<uint32_t> scheduled_cpus;  // how many the allocation gives the job here, if it says
  std::optional<Rank> only_rank;           // in a step's task, which prepares for no rank but its own
  HostCopies copies;                       // once the files of the job in hand have come
};

struct RankPlace {
  Rank rank = 0;
  uint32_t local_rank = 0;
  uint32_t local_size = 0;
  uint32_t node = 0;
};

// `host_ranks` is layout.ranks_on(host), which a caller with many ranks works out once.
RankPlace place_of(Rank rank, const Layout& layout, HostId host, const IdSet& host_ranks);

bool is_oversubscribed(const JobSpec& spec, const HostFacts& host);
// Those of the host's ranks that this process is to prepare for.
IdSet ranks_to_prepare(const JobSpec& spec, const HostFacts& host);
// How many CPUs the job holds on the host, by the scheduler or else by the affinity mask. `inherited` is the
// result of inherited_environment().
uint32_t held_cpu_count(const JobSpec& spec, const HostFacts& host, const Environment& inherited);

// Told the name of each stage, and the environment after it.
using StageObserver = std::function<void(std::string_view, const Environment&)>;

// What all ranks share on this host, before built-in settings, the policy and --env.
Environment inherited_environment(const JobSpec& spec, const HostFacts& host,
                                  const StageObserver& observer = {});
// The same with --env and --unset: what the user asked for, whatever the policy makes of it.
Environment host_environment(const JobSpec& spec, const Program& program, const HostFacts& host);

void apply_edits(Environment& environment, const std::vector<VariableEdit>& edits);

// A number for each of the job's programs, as Open MPI reads them: "2 3" and "0 2".
std::string program_sizes(const JobSpec& spec);
std::string program_first_ranks(const JobSpec& spec);

// Who the rank is. These always win, since a wrong one breaks the job.
void add_identity(Environment& environment, const JobSpec& spec, const RankPlace& place);
// If these are the variables of one of rankrun's ranks, removes those by which an MPI library would join its
// job.
void remove_wire_up_of_rank(Environment& environment);

}  // namespace rankrun::plan
