// Readers for the kinds of value that options take. An action is mostly one of these and store():
//
//   return store(parsing.request.ranks_per_host, count_value(value));
//
// Each error is written to follow the option's name, as in "needs a whole number".
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "cli/request.h"

namespace rankrun::cli {

// From 1 to plan::kMaxRanks.
Result<uint32_t> count_value(std::string_view text);
// From 0, so that a command line can undo a policy's default.
Result<uint32_t> count_or_zero_value(std::string_view text);
Result<Duration> seconds_value(std::string_view text);
Result<Duration> positive_seconds_value(std::string_view text);
// Anything that is not empty.
Result<std::string> text_value(std::string_view text);
// A pattern of plan/output_pattern.h, which is checked but not expanded.
Result<std::string> pattern_value(std::string_view text);
Result<std::string> variable_name_value(std::string_view text);
// A rank, "all" or "none".
Result<InputChoice> input_value(std::string_view text);
// "50000-50100", "50000:50100", or one port.
Result<plan::PortRange> port_range_value(std::string_view text);

// "0-3,8".
Result<IdSet> id_list_value(std::string_view text);
// The position of `text` among `names`.
Result<size_t> choice_value(std::string_view text, std::span<const std::string_view> names);

// A dialect's word for a level of the hardware, such as "ldoms" for NUMA nodes.
struct NamedLevel {
  std::string_view name;
  plan::Level level;
};
Result<plan::Level> level_value(std::string_view text, std::span<const NamedLevel> levels);

// For an option, or a part of its value, that would change the result and has no counterpart in rankrun.
tl::unexpected<Error> unsupported(std::string_view part = {});

// Stores a value that has been read, or passes its error on.
template <class Target, class T>
Result<> store(Target& target, Result<T> value) {
  RANKRUN_ASSIGN(target, std::move(value));
  return {};
}

inline Result<> turn_on(bool& flag) {
  flag = true;
  return {};
}

}  // namespace rankrun::cli
