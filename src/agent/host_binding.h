// Where each of a job's ranks runs on this host: CPUs, memory and GPUs.
#pragma once

#include <vector>

#include "os/spawn.h"
#include "plan/rank_environment.h"

namespace rankrun::agent {

class HostBinding {
 public:
  static Result<HostBinding> prepare(const plan::JobSpec& spec, const plan::HostFacts& host,
                                     plan::BindingFindings& findings);

  void agree(const plan::BindingAgreement& agreement);

  // The variables that follow from a rank's place. The policy and --env come after them.
  std::vector<plan::VariableEdit> variables(const plan::RankPlace& place) const;
  void bind(os::Command& command, const plan::RankPlace& place) const;
  // In the keeper, just after the rank has started.
  void confirm(const plan::RankPlace& place, int pid, int error_fd) const;

 private:
  std::vector<IdSet> slot_cpus_;
};

}  // namespace rankrun::agent
