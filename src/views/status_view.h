// A job's state, for a person and as JSON.
#pragma once

#include <optional>
#include <string>

#include "base/json.h"
#include "job/host_names.h"
#include "wire/diagnosis.h"

namespace rankrun::views {

job::HostNames names_in(const wire::JobView& job);

// "3:07", "2:03:07".
std::string clock_text(Duration duration);

Json::Object summary_json(const wire::JobView& job);

// A group of more than `most_rows` ranks is summed up instead of listed. With `chosen`, only those ranks are
// shown, but an open fence is still described for the whole job.
std::string status_text(const wire::JobView& job, size_t most_rows, const IdSet& chosen = {});
Json status_json(const wire::JobView& job, const IdSet& chosen = {});

// One line, if ranks are waiting in their start-up for others.
std::optional<std::string> stalled_start_text(const wire::JobView& job);

}  // namespace rankrun::views
