// What each cause means: the status, the message, and whether the job goes on (docs/exit-status.md).
#pragma once

#include "base/error.h"
#include "job/host_names.h"
#include "wire/messages.h"

namespace rankrun::job {

bool ends_job(wire::Failure::Kind kind, bool keep_going);

// The low byte, as for exit(), except that a failure never turns into success.
int status_of_abort(int code);

// Each gives the text for the user and the job's status.
Error explain_failure(const wire::Failure& failure, const HostNames& names);
Error explain_stranding(const wire::Failure& waiter, const wire::Departed& departed, HostId departed_host,
                        const HostNames& names);
Error explain_loss(const wire::HostLost& lost, const HostNames& names);
Error explain_interruption(int signal_number);
Error explain_timeout(Duration limit);

}  // namespace rankrun::job
