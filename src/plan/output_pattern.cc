#include "plan/output_pattern.h"

#include "base/text.h"

namespace rankrun::plan {

Result<std::string> expand_pattern(std::string_view pattern, const PatternValues& values) {
  constexpr size_t kWidestNumber = 20;
  std::string expanded;
  std::string_view rest = pattern;
  for (size_t mark = rest.find('%'); mark != std::string_view::npos; mark = rest.find('%')) {
    expanded += rest.substr(0, mark);
    const bool with_spaces = rest.substr(mark + 1).starts_with('_');
    const size_t digits = mark + (with_spaces ? 2 : 1);
    const size_t letter = std::min(rest.find_first_not_of("0123456789", digits), rest.size());
    const auto width = letter == digits ? 1 : parse_integer<size_t>(rest.substr(digits, letter - digits));
    const char field = letter < rest.size() && width && *width <= kWidestNumber ? rest[letter] : '\0';
    if (field == 'r' || field == 'n') {
      const std::string number = std::to_string(field == 'r' ? values.rank : values.node);
      expanded.append(*width - std::min(*width, number.size()), with_spaces ? ' ' : '0') += number;
    } else if (field == 'R') {
      expanded += format("{:0{}}", values.rank, std::to_string(values.rank_count).size());
    } else if (field == 'H') {
      expanded += values.host.substr(0, values.host.find('.'));
    } else if (field == 's') {
      expanded += values.is_error_stream ? "stderr" : "stdout";
    } else if (field == 'h' || field == 'j') {
      expanded += field == 'h' ? values.host : values.job;
    } else if (field == '%') {
      expanded += '%';
    } else {
      return fail(format("{} in the pattern {} stands for nothing",
                         in_quotes(rest.substr(mark, letter + 1 - mark)), in_quotes(pattern)),
                  "Use %r (rank), %h (host), %n (node number), %j (job) or %% (a percent sign).");
    }
    rest.remove_prefix(letter + 1);
  }
  return expanded.append(rest);
}

std::string literal_pattern(std::string_view text) {
  std::string pattern;
  for (const char c : text) pattern.append(c == '%' ? 2 : 1, c);
  return pattern;
}

}  // namespace rankrun::plan
