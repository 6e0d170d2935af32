// The file of --report. It appears whole or not at all.
#pragma once

#include <string>

#include "views/report.h"

namespace rankrun::frontend {

// Before the job, so that a week's run does not end with nowhere to write.
Result<> check_report_path(const std::string& path);
// A file that holds the job's output is added to.
Result<> write_report(const std::string& path, const views::JobRecord& record, bool holds_output = false);
// For a launch that was refused before it had a plan. Does nothing without a path.
void report_refusal(const std::string& path, const Error& error);

}  // namespace rankrun::frontend
