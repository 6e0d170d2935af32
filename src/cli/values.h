// The kinds of value that options take. Each error is written to follow the option's name.
#pragma once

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
