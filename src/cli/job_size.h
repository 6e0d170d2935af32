// Limits how large a job's description may grow while it is read. A short file can describe a huge job: %t
// makes a program for each rank, and "--env NAME" copies a value.
#pragma once

#include <span>
#include <string>

#include "base/error.h"
#include "plan/job_spec.h"

namespace rankrun::cli {

inline constexpr size_t kMaxJobSize = size_t{128} << 20;

// A running total, of about what the parts take in memory. Tell it of each part as that is read. Each call
// fails once the total is beyond kMaxJobSize.
class JobSize {
 public:
  Result<> add_text(std::string_view text);
  Result<> add_edits(std::span<const plan::VariableEdit> edits);
  Result<> add_program(std::span<const std::string> arguments, std::string_view directory = {});

 private:
  Result<> add(size_t bytes);

  size_t bytes_ = 0;
};

}  // namespace rankrun::cli
