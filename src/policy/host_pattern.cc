#include "policy/host_pattern.h"

#include <algorithm>

#include "base/text.h"

namespace rankrun::policy {
namespace {

constexpr ptrdiff_t kMaxWildcards = 4;  // each multiplies the work of a match

// "01-04,7". Empty if it is malformed.
std::vector<NumberRange> number_ranges(std::string_view text) {
  std::vector<NumberRange> ranges;
  for (const std::string_view item : split(text, ',')) {
    const auto range = parse_range(item);
    if (!range || range->runs_backwards()) return {};
    ranges.push_back(*range);
  }
  return ranges;
}

bool is_in_ranges(const std::vector<NumberRange>& ranges, std::string_view digits) {
  const auto number = parse_integer<uint64_t>(digits);
  return number && std::ranges::any_of(ranges, [&](const NumberRange& range) {
           return *number >= range.low && *number <= range.high &&
                  digits.size() == std::max(range.width, std::to_string(*number).size());
         });
}

}  // namespace

bool is_host_pattern(std::string_view pattern) {
  if (std::ranges::count_if(pattern, [](char c) { return c == '*' || c == '['; }) > kMaxWildcards)
    return false;
  while (true) {
    const size_t open = pattern.find_first_of("[]");
    if (open == std::string_view::npos) return true;
    const size_t close = pattern.find(']');
    if (close == open || close == std::string_view::npos) return false;
    if (number_ranges(pattern.substr(open + 1, close - open - 1)).empty()) return false;
    pattern.remove_prefix(close + 1);
  }
}

bool matches_host(std::string_view pattern, std::string_view name) {
  const size_t special = pattern.find_first_of("*[");
  if (special == std::string_view::npos) return pattern == name;
  if (!name.starts_with(pattern.substr(0, special))) return false;
  name.remove_prefix(special);
  const bool is_star = pattern[special] == '*';
  const size_t end = is_star ? special : pattern.find(']', special);
  const auto ranges = number_ranges(pattern.substr(special + 1, is_star ? 0 : end - special - 1));
  // The wildcard takes each possible start of the name, and the rest of the pattern must match what is left.
  for (size_t taken = 0; taken <= name.size(); ++taken) {
    if ((is_star || is_in_ranges(ranges, name.substr(0, taken))) &&
        matches_host(pattern.substr(end + 1), name.substr(taken))) {
      return true;
    }
  }
  return false;
}

}  // namespace rankrun::policy
