// One line of results.jsonl, which stands for one finished attempt (docs/sweeps.md). It is a stored format.
#pragma once

#include <string>

#include "sweep/job_list.h"
#include "views/report.h"

namespace rankrun::sweep {

inline constexpr int kResultsVersion = 1;

struct FinishedAttempt {
  std::string name;
  uint32_t number = 0;      // from 0, over all runs of the sweep
  std::string output_file;  // these two within the results folder
  std::string error_file;
  const views::JobRecord& record;
  const job::HostNames& names;
};

std::string result_line(const ListedJob& job, const FinishedAttempt& attempt);
// Room enough for such a line, unless the names of its hosts are very many.
size_t result_line_size(const ListedJob& job);

// What resuming needs.
struct StoredResult {
  std::string id;
  uint32_t attempt = 0;
  bool has_succeeded = false;
};

Result<StoredResult> read_result_line(std::string_view line);

}  // namespace rankrun::sweep
