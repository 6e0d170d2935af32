#include "policy/toml_tree.h"

#include <algorithm>

#include "base/text.h"

#define TOML_HEADER_ONLY 1
#define TOML_EXCEPTIONS 0
#define TOML_ENABLE_FORMATTERS 0
#define TOML_MAX_NESTED_VALUES 8
// toml++ 3.3 asserts, and in release builds assumes, things that bad input makes false before it reports
// them.
#define TOML_ASSERT(expression) static_cast<void>(0)
#undef NDEBUG
#include <toml++/toml.h>

namespace rankrun::policy {
namespace {

// Each dot of a key is a level of nesting, which the parser does not count.
constexpr ptrdiff_t kMostDots = 1000;
constexpr size_t kDeepest = 8;

TomlNode convert(const toml::node& source, size_t depth) {
  using enum TomlNode::Type;
  TomlNode node{.type = kTime, .line = source.source().begin.line};
  if (const auto* table = source.as_table()) {
    node.type = kTable;
    if (depth == kDeepest) return node;
    node.items.reserve(table->size());
    for (const auto& [key, value] : *table) {
      TomlNode& item = node.items.emplace_back(convert(value, depth + 1));
      item.key = key.str();
      item.line = key.source().begin.line;
      item.column = key.source().begin.column;
    }
    std::ranges::sort(node.items, {}, [](const TomlNode& item) { return std::pair(item.line, item.column); });
  } else if (const auto* array = source.as_array()) {
    node.type = kArray;
    for (const toml::node& value : *array)
      node.items.push_back(convert(value, std::min(depth + 1, kDeepest)));
  } else if (const auto* string = source.as_string()) {
    node.type = kString;
    node.text = string->get();
  } else if (const auto* integer = source.as_integer()) {
    node.type = kInteger;
    node.text = std::to_string(integer->get());
  } else if (const auto* number = source.as_floating_point()) {
    node.type = kFloat;
    node.text = format("{}", number->get());
  } else if (const auto* flag = source.as_boolean()) {
    node.type = kBoolean;
    node.text = flag->get() ? "true" : "false";
  }
  return node;
}

std::string advice_for_line(std::string_view line) {
  if (line.find("\xE2\x80\x9C") != std::string_view::npos ||
      line.find("\xE2\x80\x98") != std::string_view::npos)
    return "The line has curly quotes: use straight ones.";
  if (line.find("\xC2\xA0") != std::string_view::npos)
    return "The line has a no-break space: use a plain one.";
  return "The line is: " + printable(trim(line));
}

}  // namespace

Result<TomlNode> parse_toml(std::string_view text, std::string_view path) {
  const auto lines = split(text, '\n');
  for (size_t i = 0; i < lines.size(); ++i) {
    if (std::ranges::count(lines[i], '.') > kMostDots)
      return fail(format("{}:{}: the line has more than {} dots", path, i + 1, kMostDots));
  }
  const toml::parse_result parsed = toml::parse(text);
  if (parsed) return convert(parsed.table(), 0);
  const size_t line = std::clamp<size_t>(parsed.error().source().begin.line, 1, lines.size());
  return fail(format("{}:{}: {}", path, line, printable(parsed.error().description())),
              advice_for_line(lines[line - 1]));
}

}  // namespace rankrun::policy
