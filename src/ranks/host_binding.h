// Where each of a job's ranks runs on this host: its CPUs, memory and GPUs.
//
// prepare() asks hwloc about the host, if the job needs it, and assigns all ranks at once. variables() and
// bind() then give one rank's share, as it is about to start.
#pragma once

#include <vector>

#include "os/spawn.h"
#include "plan/gpus.h"
#include "plan/rank_environment.h"

namespace rankrun::ranks {

class HostBinding {
 public:
  // `spec` must outlive the result.
  static Result<HostBinding> prepare(const plan::JobSpec& spec, const plan::HostFacts& host,
                                     plan::BindingFindings& findings, std::vector<Error>& warnings);

  void agree(const plan::BindingAgreement& agreement) { agreement_ = agreement; }
  // The job's own on this host.
  void set_directory(std::string directory) { directory_ = std::move(directory); }

  // The variables that follow from a rank's place. The policy and --env come after them.
  std::vector<plan::VariableEdit> variables(const plan::RankPlace& place) const;
  void bind(os::Command& command, const plan::RankPlace& place) const;
  // By local rank. Empty for one that is not bound.
  std::vector<IdSet> cpus() const;

 private:
  Result<> find_resources(const plan::HostFacts& host, plan::BindingFindings& findings);
  Result<> follow_slurm_gpus(const plan::HostFacts& host, const IdSet& granted);

  const plan::JobSpec* spec_ = nullptr;
  plan::BindingRequest request_;  // the job's, as it holds on this host
  std::string host_name_;
  std::string directory_;
  std::vector<plan::RankResources> resources_;  // by local rank
  plan::GpuList gpus_;
  plan::BindingAgreement agreement_;
  os::Fd port_claim_;
};

}  // namespace rankrun::ranks
