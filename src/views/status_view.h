// Formats a running job's state, for a person and as JSON: what rankctl ps and rankctl status print. The
// facts come as a wire::JobView, from the job's front end.
#pragma once

#include <optional>
#include <string>

#include "base/json.h"
#include "job/host_names.h"
#include "wire/diagnosis.h"

namespace rankrun::views {

// For looking up the host ids in `job`.
job::HostNames names_in(const wire::JobView& job);

// "3:07", "2:03:07".
std::string clock_text(Duration duration);

// The job's command, after its name if it has one.
std::string named_command(const std::string& name, const std::string& command);

// The members that describe the job as a whole, to which the caller may add.
Json::Object summary_json(const wire::JobView& job);

// The ranks, grouped by their stage. A group of more than `most_rows` ranks is summed up instead of listed.
// With `chosen`, only those ranks are shown, but an open fence is still described for the whole job.
std::string status_text(const wire::JobView& job, size_t most_rows, const IdSet& chosen = {});
Json status_json(const wire::JobView& job, const IdSet& chosen = {});

// One line, if ranks are waiting in their start-up for others.
std::optional<std::string> stalled_start_text(const wire::JobView& job);

}  // namespace rankrun::views
