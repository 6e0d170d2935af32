// format("{} of {}", a, b), with fmt's syntax and its check of the pattern at compile time. Use it instead of
// fmt::format, which would compile fmt's formatting code into every file.
#pragma once

#include <fmt/core.h>

#include <string>

namespace rankrun {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

template <class... Args>
std::string format(fmt::format_string<Args...> pattern, Args&&... arguments) {
#if FMT_VERSION >= 110000  // 12.2 deprecates the conversion, and 9 has no get()
  return format_arguments(pattern.get(), fmt::make_format_args(arguments...));
#else
  return format_arguments(pattern, fmt::make_format_args(arguments...));
#endif
}

}  // namespace rankrun
