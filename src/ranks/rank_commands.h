// Turns a job into the exact command of each rank on this host: program, environment, limits and binding.
//
// prepare() does all that can fail or block, before any host starts a rank: it binds, applies the policy and
// checks the programs. It runs in the keeper, whose own variables and limits it changes by the rules with
// agent scope. command_for() is then quick, and is called for each rank as it starts.
#pragma once

#include <map>
#include <vector>

#include "policy/host_policy.h"
#include "ranks/host_binding.h"
#include "ranks/program_check.h"
#include "wire/messages.h"

namespace rankrun::ranks {

// Whether the agent, in which this is called, can hold the descriptors of these ranks.
Result<> reserve_descriptors(const plan::JobSpec& spec, const IdSet& ranks);

class RankCommands {
 public:
  static Result<RankCommands> prepare(const plan::JobSpec& spec, const plan::HostFacts& host,
                                      wire::Findings& findings);

  void agree(const plan::BindingAgreement& agreement) { binding_.agree(agreement); }
  void set_directory(std::string directory) { binding_.set_directory(std::move(directory)); }
  // `exports` are what prologs asked for.
  Result<os::Command> command_for(Rank rank, const std::vector<plan::Change>& exports = {}) const;
  // Whether its stdout must be a terminal for its lines to leave its stdio buffer.
  bool needs_terminal(Rank rank) const { return terminal_programs_.contains(spec_->program_of(rank)); }

  const policy::HostPolicy& policy() const { return policy_; }
  const IdSet& ranks() const { return ranks_; }
  std::vector<IdSet> rank_cpus() const { return binding_.cpus(); }
  // For each program of the job, the MPI library that its file names. Empty for none, or if it has no rank
  // here.
  const std::vector<std::string>& mpi_libraries() const { return mpi_libraries_; }
  // Where the job's temporary directory can be made.
  std::string temporary_root() const;

 private:
  RankCommands(const plan::JobSpec& spec, const plan::HostFacts& host)
      : spec_(&spec),
        host_(&host),
        host_ranks_(spec.layout.ranks_on(host.id)),
        ranks_(plan::ranks_to_prepare(spec, host)) {}

  Result<> apply_policy(wire::Findings& findings);
  plan::Program program_here(uint32_t index) const;  // with the paths of its copies
  Result<os::Command> find_command(Rank rank, LibraryCheck& libraries) const;

  const plan::JobSpec* spec_;
  const plan::HostFacts* host_;
  IdSet host_ranks_;
  IdSet ranks_;  // those of them that are prepared for
  HostBinding binding_;
  policy::HostPolicy policy_;
  std::map<uint32_t, os::Command> programs_;  // those that have ranks here
  std::vector<std::string> mpi_libraries_;
  IdSet terminal_programs_;
  std::vector<os::LimitSetting> limits_;                         // the caller's
  std::map<Rank, std::vector<os::LimitSetting>> policy_limits_;  // in their place, where rules give some
};

}  // namespace rankrun::ranks
