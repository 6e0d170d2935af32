// From a line of a sweep's file to what a launch needs, and the checks that come before any job starts.
#pragma once

#include <functional>

#include "cli/request.h"
#include "pool/pool_link.h"
#include "sweep/job_list.h"

namespace rankrun::sweep {

// With the policy's defaults and rules.
Result<cli::Request> request_of(const ListedJob& job, const Environment& caller);

// For the first line that looks as if it were meant for a shell.
std::optional<Error> shell_syntax_warning(const std::vector<ListedJob>& jobs, std::string_view source);

// Each gives the first error, with `source` and the line's number in front.
// This one also gives each job its `demand`.
Result<> check_options(std::vector<ListedJob>& jobs, std::string_view source, const Environment& caller);
// Whether those that are wanted can be laid out on the pool's hosts.
Result<> check_plans(const std::vector<ListedJob>& jobs, std::string_view source, const Environment& caller,
                     os::Loop& loop, const std::shared_ptr<pool::PoolLink>& link,
                     const std::function<bool(size_t)>& is_wanted);

}  // namespace rankrun::sweep
