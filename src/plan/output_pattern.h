// File names for --output and --error: %r rank, %h host, %n node number, %j job, %% a percent sign,
// %H host without its domain, %s "stdout" or "stderr". A width pads a number with zeros, as in %3r, or with
// spaces, as in %_3r. %R is the rank, padded to the digits of the job's size. Labels are patterns too.
#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "base/id_set.h"

namespace rankrun::plan {

struct PatternValues {
  Rank rank = 0;
  uint32_t node = 0;
  std::string_view host;
  std::string_view job;
  bool is_error_stream = false;
  uint32_t rank_count = 0;
};

Result<std::string> expand_pattern(std::string_view pattern, const PatternValues& values);
// The pattern that expands to `text`.
std::string literal_pattern(std::string_view text);

}  // namespace rankrun::plan
