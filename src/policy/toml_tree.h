// A TOML document as plain values with their lines. toml++ is slow to compile, so only toml_tree.cc includes
// it, and the rule reader walks this tree instead.
#pragma once

#include <string>
#include <vector>

#include "base/error.h"

namespace rankrun::policy {

struct TomlNode {
  enum class Type : uint8_t { kTable, kArray, kString, kInteger, kFloat, kBoolean, kTime };
  Type type = Type::kTable;
  std::string key;   // in its table
  std::string text;  // of a string, number or boolean
  uint32_t line = 0;
  uint32_t column = 0;
  std::vector<TomlNode> items;  // in the order written
};

// Errors start with "path:line".
Result<TomlNode> parse_toml(std::string_view text, std::string_view path);

}  // namespace rankrun::policy
