// Finds jobs on this host and sends them queries: the other end of inspect/control_port.h.
//
// Each job listens on a local socket whose name holds its owner and id. Get a JobAddress from find_job() or
// reachable_jobs(), and pass it to ask(). Every query has a connection of its own, and blocks until its
// answer comes or some seconds have passed.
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
  std::string socket;  // its name in the abstract namespace

  bool is_pool() const;
};

// The caller's own; for root, everyone's.
std::vector<JobAddress> reachable_jobs();
// By its id or the start of it; or, with none given, the only one.
// With `or_pool`, the only pool is taken where there is no job, or more than one.
Result<JobAddress> find_job(const std::optional<std::string>& id, bool or_pool = false);
// Whether the job still listens, which it does until it has ended.
bool is_present(const JobAddress& job);
// An error starts with the job's id.
Result<wire::JobView> ask(const JobAddress& job, const wire::Query& query);
Result<wire::Answer> ask_pool_status(const JobAddress& pool);
// One step of a debug session. It gives the reply's bytes.
Result<std::string> take_debug_step(const JobAddress& job, wire::DebugStep step);
// Asks them all at once. Of a job that is suspended, only the id, the pid and that state are known.
std::vector<Result<wire::JobView>> summaries_of(const std::vector<JobAddress>& jobs);

}  // namespace rankrun::ctl
