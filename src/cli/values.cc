#include "cli/values.h"

#include "plan/output_pattern.h"

namespace rankrun::cli {
namespace {

tl::unexpected<Error> needs(std::string_view what, std::string_view text) {
  return fail(format("needs {}, not {}", what, in_quotes(text)));
}

}  // namespace

Result<uint32_t> count_value(std::string_view text) {
  const auto count = parse_integer<uint32_t>(trim(text));
  if (!count || *count == 0 || *count > plan::kMaxRanks)
    return needs(format("a whole number from 1 to {}", plan::kMaxRanks), text);
  return *count;
}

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
  const auto bounds = split(text, text.find(':') != std::string_view::npos ? ':' : '-');
  const auto low = parse_integer<uint16_t>(bounds.front());
  const auto high = parse_integer<uint16_t>(bounds.back());
  if (bounds.size() > 2 || !low || !high || *low == 0 || *high < *low)
    return needs("ports from 1 to 65535, as in 50000-50100", text);
  return plan::PortRange{*low, *high};
}

}  // namespace rankrun::cli
