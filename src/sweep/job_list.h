// A sweep's file of jobs (docs/sweeps.md): a line for each, with what one would write after rankrun.
#pragma once

#include <string>
#include <vector>

#include "base/error.h"

namespace rankrun::sweep {

inline constexpr size_t kMaxJobListSize = size_t{256} << 20;

struct ListedJob {
  uint32_t line = 0;
  std::string_view text;  // in the file's contents
  // Follows from its words, and from how many lines before it have the same. results.jsonl stores it, so the
  // rule must never change.
  std::string id;

  uint32_t demand = 0;  // equal for jobs that ask for the same slots, GPUs and hosts

  std::vector<std::string> words() const;
};

// `source` names the file in errors.
Result<std::vector<ListedJob>> read_job_list(std::string_view contents, std::string_view source);

}  // namespace rankrun::sweep
