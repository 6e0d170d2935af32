// What rankctl's commands share in reading their arguments and showing their results.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "ctl/commands.h"

namespace rankrun::ctl {

class Words {
 public:
  // `options` is as in "--json --ranks=": those that end in '=' take a value. With `operand_ends_options`,
  // all that follows the first operand is an operand too.
  static Result<Words> parse(const Arguments& arguments, std::string_view options,
                             bool operand_ends_options = false);

  bool has(std::string_view option) const { return value(option).has_value(); }
  std::optional<std::string> value(std::string_view option) const;
  const std::vector<std::pair<std::string, std::string>>& options() const { return options_; }
  const Arguments& operands() const { return operands_; }

 private:
  std::vector<std::pair<std::string, std::string>> options_;
  Arguments operands_;
};

tl::unexpected<Error> unknown_word(std::string_view kind, std::string_view word,
                                   const std::vector<std::string_view>& known);

// Prints on stdout, and gives `status`.
Result<int> show(std::string_view text, int status = 0);

}  // namespace rankrun::ctl
