#pragma once

#include <optional>
#include <string>

#include "base/id_set.h"
#include "base/text.h"

namespace rankrun::cli {

struct DiagnosisRequest {
  bool fold = false;
  bool timestamp = false;
  std::optional<IdSet> only;
  std::optional<Duration> silence_limit;
  bool silence_only_warns = false;
  std::string report_file;
};

}  // namespace rankrun::cli
