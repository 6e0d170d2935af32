// The part of a Request that diagnosis_options() fill in. Each field is the option of its name.
#pragma once

#include <optional>
#include <string>

#include "base/id_set.h"
#include "base/text.h"

namespace rankrun::cli {

struct DiagnosisRequest {
  bool fold = false;
  bool timestamp = false;
  std::optional<IdSet> only;  // the ranks whose output is shown; none: all
  std::optional<Duration> silence_limit;
  bool silence_only_warns = false;
  std::string report_file;
  bool backtrace = false;
  bool hold = false;
};

}  // namespace rankrun::cli
