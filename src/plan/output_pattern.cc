#include "plan/output_pattern.h"

#include "base/text.h"

namespace rankrun::plan {

Result<std::string> expand_pattern(std::string_view pattern, const PatternValues& values) {
  constexpr size_t kWidestNumber = 20;
  std::string expanded;
  std::string_view rest = pattern;
  for (size_t mark = 0; (mark = rest.find('%')) != std::string_view::npos;) {
    expanded += rest.substr(0, mark);
    const size_t letter = std::min(rest.find_first_not_of("0123456789", mark + 1), rest.size());
    const auto width =
        letter == mark + 1 ? 1 : parse_integer<size_t>(rest.substr(mark + 1, letter - mark - 1));
    const char field = letter < rest.size() && width && *width <= kWidestNumber ? rest[letter] : '\0';
    if (field == 'r' || field == 'n') {
      expanded += format("{:0{}}", field == 'r' ? values.rank : values.node, *width);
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

}  // namespace rankrun::plan
