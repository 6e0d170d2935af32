#include "cli/values.h"

#include <algorithm>

#include "plan/output_pattern.h"

namespace rankrun::cli {
namespace {

tl::unexpected<Error> needs(std::string_view what, std::string_view text) {
  return fail(format("needs {}, not {}", what, in_quotes(text)));
}

Result<uint32_t> number_from(uint32_t least, std::string_view text) {
  const auto number = parse_integer<uint32_t>(trim(text));
  if (!number || *number < least || *number > plan::kMaxRanks)
    return needs(format("a whole number from {} to {}", least, plan::kMaxRanks), text);
  return *number;
}

}  // namespace

Result<uint32_t> count_value(std::string_view text) { return number_from(1, text); }
Result<uint32_t> count_or_zero_value(std::string_view text) { return number_from(0, text); }

Result<Duration> seconds_value(std::string_view text) {
  const auto duration = parse_seconds(trim(text));
  if (!duration) return needs("a number of seconds, such as 30 or 0.5", text);
  return *duration;
}

Result<Duration> positive_seconds_value(std::string_view text) {
  RANKRUN_ASSIGN(const Duration duration, seconds_value(text));
  if (duration == Duration(0)) return needs("more than 0 seconds", text);
  return duration;
}

Result<std::string> text_value(std::string_view text) {
  if (text.empty()) return fail("needs a value that is not empty");
  return std::string(text);
}

Result<std::string> pattern_value(std::string_view text) {
  if (const auto sample = plan::expand_pattern(text, {}); !sample)
    return fail("is wrong: " + sample.error().message, sample.error().advice);
  return text_value(text);
}

Result<std::string> variable_name_value(std::string_view text) {
  if (text.empty() || text.find('=') != std::string_view::npos) return needs("a variable's name", text);
  return std::string(text);
}

Result<InputChoice> input_value(std::string_view text) {
  if (text == "all") return InputChoice{InputChoice::Kind::kAll};
  if (text == "none") return InputChoice{InputChoice::Kind::kNone};
  const auto rank = parse_integer<Rank>(text);
  if (!rank) return needs("a rank, 'all' or 'none'", text);
  return InputChoice{InputChoice::Kind::kOneRank, *rank};
}

Result<plan::PortRange> port_range_value(std::string_view text) {
  const char separator = text.find(':') != std::string_view::npos ? ':' : '-';
  const auto range = parse_range(text, separator);
  if (!range || range->runs_backwards() || range->low == 0 || range->high > UINT16_MAX)
    return needs("ports from 1 to 65535, as in 50000-50100", text);
  return plan::PortRange{static_cast<uint16_t>(range->low), static_cast<uint16_t>(range->high)};
}

Result<IdSet> id_list_value(std::string_view text) {
  auto ids = IdSet::from_text(text);
  if (!ids || ids->ranges().back().end > plan::kMaxRanks) return needs("numbers, as in 0-3,8", text);
  return std::move(*ids);
}

Result<size_t> choice_value(std::string_view text, std::span<const std::string_view> names) {
  const auto found = std::ranges::find(names, text);
  if (found == names.end()) return needs("one of " + join(names, ", "), text);
  return found - names.begin();
}

Result<plan::Level> level_value(std::string_view text, std::span<const NamedLevel> levels) {
  std::vector<std::string_view> names;
  for (const NamedLevel& level : levels) names.push_back(level.name);
  RANKRUN_ASSIGN(const size_t position, choice_value(lowercase(text), names));
  return levels[position].level;
}

tl::unexpected<Error> unsupported(std::string_view part) {
  return fail(part.empty() ? "is not supported" : format("with {} is not supported", in_quotes(part)),
              "This is rankrun under another name, and ignoring that would change the result. "
              "See compatibility.md in its documentation.");
}

}  // namespace rankrun::cli
