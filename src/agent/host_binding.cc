#include "agent/host_binding.h"

namespace rankrun::agent {

Result<HostBinding> HostBinding::prepare(const plan::JobSpec& /*spec*/, const plan::HostFacts& host,
                                         plan::BindingFindings& /*findings*/) {
  HostBinding binding;
  binding.slot_cpus_ = host.slot_cpus;
  return binding;
}

void HostBinding::agree(const plan::BindingAgreement& /*agreement*/) {}

std::vector<plan::VariableEdit> HostBinding::variables(const plan::RankPlace& /*place*/) const { return {}; }

void HostBinding::bind(os::Command& command, const plan::RankPlace& place) const {
  if (place.local_rank < slot_cpus_.size()) command.cpus = slot_cpus_[place.local_rank];
}

void HostBinding::confirm(const plan::RankPlace& /*place*/, int /*pid*/, int /*error_fd*/) const {}

}  // namespace rankrun::agent
