// One call in a stack, and how its name is made readable.
#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

namespace rankrun {

struct Frame {
  enum class Kind : uint8_t { kNative, kPython, kInterpreter };  // the last is the C code of Python itself

  std::string function;  // or "libc.so.6+0x1234"
  std::string file;      // empty without debug information
  int line = 0;
  Kind kind = Kind::kNative;

  auto operator<=>(const Frame&) const = default;
  void serialize(auto& archive) { archive(function, file, line, kind); }
};

// As a C++ or Fortran programmer wrote it: "mesh::refine" for gfortran's "__mesh_MOD_refine".
std::string readable_name(std::string_view symbol);
bool is_fortran_file(std::string_view path);

}  // namespace rankrun
