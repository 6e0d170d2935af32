// Formats a pool's state, for a person and as JSON: what rankctl status prints for a pool.
#pragma once

#include "base/json.h"
#include "wire/diagnosis.h"

namespace rankrun::views {

// Lists at most `most_rows` of the running jobs, and as many of the waiting.
std::string pool_text(const wire::JobView& summary, const wire::PoolView& pool, size_t most_rows);
Json pool_json(const wire::JobView& summary, const wire::PoolView& pool);

}  // namespace rankrun::views
