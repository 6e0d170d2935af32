// Turns a job into the exact command of each rank on this host.
#pragma once

#include <map>
#include <vector>

#include "os/spawn.h"
#include "plan/rank_environment.h"

namespace rankrun::agent {

class RankCommands {
 public:
  static Result<RankCommands> prepare(const plan::JobSpec& spec, const plan::HostFacts& host,
                                      std::vector<Error>& warnings);

  Result<os::Command> command_for(Rank rank) const;
  // Where the job's temporary directory can be made.
  std::string temporary_root() const;

 private:
  RankCommands(const plan::JobSpec& spec, const plan::HostFacts& host)
      : spec_(&spec), host_(&host), ranks_(spec.layout.ranks_on(host.id)) {}

  const plan::JobSpec* spec_;
  const plan::HostFacts* host_;
  IdSet ranks_;
  std::map<uint32_t, os::Command> programs_;  // those that have ranks here
};

}  // namespace rankrun::agent
