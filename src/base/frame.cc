#include "base/frame.h"

#include <cxxabi.h>

#include <array>
#include <cstdlib>
#include <memory>

#include "base/format.h"
#include "base/text.h"

namespace rankrun {

std::string readable_name(std::string_view symbol) {
  std::string name(symbol.substr(0, symbol.find('@')));
  if (name.starts_with("_Z")) {
    const std::unique_ptr<char, decltype(&std::free)> plain(
        abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
    if (plain) name = plain.get();
    constexpr std::string_view kString =
        "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >";
    for (size_t at = name.find(kString); at != std::string::npos; at = name.find(kString, at))
      name.replace(at, kString.size(), "std::string");
    return name;
  }
  if (const size_t at = name.find("_MOD_"); name.starts_with("__") && at != std::string::npos && at > 2)
    return format("{}::{}", name.substr(2, at - 2), name.substr(at + 5));
  // Intel's compilers.
  if (const size_t at = name.find("_mp_");
      name.ends_with('_') && at != std::string::npos && at > 0 && at + 5 < name.size())
    return format("{}::{}", name.substr(0, at), name.substr(at + 4, name.size() - at - 5));
  return name;
}

bool is_fortran_file(std::string_view path) {
  return matches_any(std::array{"*.f", "*.for", "*.f77", "*.f90", "*.f95", "*.f03", "*.f08"},
                     lowercase(path));
}

}  // namespace rankrun
