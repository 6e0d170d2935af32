// fmt's checked format strings, without compiling fmt's formatting code into every file.
#pragma once

#include <fmt/core.h>

#include <string>

namespace rankrun {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

template <class... Args>
std::string format(fmt::format_string<Args...> pattern, Args&&... arguments) {
  return format_arguments(pattern, fmt::make_format_args(arguments...));
}

}  // namespace rankrun
