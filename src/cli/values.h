// The kinds of value that options take. Each error is written to follow the option's name.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "cli/request.h"

namespace rankrun::cli {

Result<uint32_t> count_value(std::string_view text);
Result<Duration> seconds_value(std::string_view text);
Result<Duration> positive_seconds_value(std::string_view text);
Result<std::string> text_value(std::string_view text);
Result<std::string> pattern_value(std::string_view text);
Result<std::string> variable_name_value(std::string_view text);
Result<InputChoice> input_value(std::string_view text);
Result<plan::PortRange> port_range_value(std::string_view text);

Result<IdSet> id_list_value(std::string_view text);
// The position of `text` among `names`.
Result<size_t> choice_value(std::string_view text, std::span<const std::string_view> names);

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
