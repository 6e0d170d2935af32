#include "plan/binding_request.h"

namespace rankrun::plan {

BindingRequest BindingRequest::on_host(HostId host) const {
  BindingRequest request = *this;
  request.of_hosts.clear();
  for (const BindingOfHosts& own : of_hosts) {
    if (!own.hosts.contains(host)) continue;
    request.level = Level::kNone;
    request.mpiexec = own.rule;
    request.memory = own.memory;
    request.needs_all_levels = true;
  }
  return request;
}

}  // namespace rankrun::plan
