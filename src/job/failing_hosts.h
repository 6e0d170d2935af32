// The hosts on which rankrun has failed under ULFM. A host that is shut down loses its processes one by one,
// so its agent may live to report the first. If the host then turns out to be lost, the job can outlive it.
#pragma once

#include <map>
#include <optional>
#include <utility>

#include "job/exit_rule.h"

namespace rankrun::job {

class FailingHosts {
 public:
  void add(HostId host, const Cause& cause, Instant now) {
    causes_.emplace(host, cause);
    if (!deadline_) deadline_ = now + kTimeToGo;
  }

  // The host is lost. Returns whether it was failing.
  bool excuse(HostId host) { return causes_.erase(host) > 0; }

  std::map<HostId, Cause> take() {
    deadline_.reset();
    return std::exchange(causes_, {});
  }

  std::optional<Instant> deadline() const { return deadline_; }

 private:
  static constexpr Duration kTimeToGo = std::chrono::seconds(3);

  std::map<HostId, Cause> causes_;
  std::optional<Instant> deadline_;
};

}  // namespace rankrun::job
