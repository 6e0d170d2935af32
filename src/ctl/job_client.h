// Finds jobs on this host and asks them things: the other end of inspect/control_port.h.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "wire/diagnosis.h"

namespace rankrun::ctl {

struct JobAddress {
  uid_t owner = 0;
  std::string id;
  std::string socket;
};

// The caller's own; for root, everyone's.
std::vector<JobAddress> reachable_jobs();
// By its id or the start of it; or, with none given, the only one.
Result<JobAddress> find_job(const std::optional<std::string>& id);
bool is_present(const JobAddress& job);
Result<wire::JobView> ask(const JobAddress& job, const wire::Query& query);
// Asks them all at once. Of a job that is suspended, only the id, the pid and that state are known.
std::vector<Result<wire::JobView>> summaries_of(const std::vector<JobAddress>& jobs);

}  // namespace rankrun::ctl
