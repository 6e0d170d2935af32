// The file of --report. It appears whole or not at all.
//
// These functions block with their file system. Once the event loop runs, only the FileWorker calls them.
#pragma once

#include <set>
#include <string>

#include "frontend/file_opener.h"
#include "views/report.h"

namespace rankrun::frontend {

// Before the job, so that a week's run does not end with nowhere to write.
Result<> check_report_path(const std::string& path);
// If the file is one of `output_files`, the report is added to it.
Result<> write_report(const std::string& path, const views::JobRecord& record,
                      const std::set<FileId>& output_files = {});
// For a launch that ended before it had a plan. Does nothing without a path.
void report_refusal(const std::string& path, const job::Cause& cause);

}  // namespace rankrun::frontend
