#include "manual/parts.h"

#include "base/version.h"

namespace rankrun::manual {

Result<std::string> fill_template(std::string_view text) {
  Parts parts{{"VERSION", std::string(version())}};
  RANKRUN_TRY(add_option_pages(parts));
  RANKRUN_TRY(add_policy_page(parts));
  add_completion(parts);
  add_options_markdown(parts);

  std::string filled;
  for (size_t open = text.find('@'); open != std::string_view::npos; open = text.find('@')) {
    const size_t close = text.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_", open + 1);
    if (close == std::string_view::npos || close == open + 1 || text[close] != '@') {
      filled += text.substr(0, open + 1);
      text.remove_prefix(open + 1);
      continue;
    }
    const std::string name(text.substr(open + 1, close - open - 1));
    if (!parts.contains(name))
      return fail(format("the template asks for @{}@, which nothing provides", name));
    filled += text.substr(0, open);
    filled += trim(parts[name]);
    text.remove_prefix(close + 1);
  }
  return filled += text;
}

}  // namespace rankrun::manual
