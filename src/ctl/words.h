// What rankctl's commands share in reading their arguments and showing their results.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "ctl/commands.h"

namespace rankrun::ctl {

inline constexpr std::string_view kGeneralHelp = "rankctl --help";

// A command's arguments, sorted into options and operands. A command calls parse() with the options that it
// takes, and then asks for each by name. Values are not checked here.
class Words {
 public:
  // `options` is as in "--json --ranks=": those that end in '=' take a value. All that follows "--" is an
  // operand, and with `operand_ends_options` so is all that follows the first one. `help` is the command to
  // which an error refers the user.
  static Result<Words> parse(const Arguments& arguments, std::string_view options,
                             bool operand_ends_options = false, std::string_view help = kGeneralHelp);

  bool has(std::string_view option) const { return value(option).has_value(); }
  // The last that was given; empty for a switch.
  std::optional<std::string> value(std::string_view option) const;
  // Every name with its value, in the order given.
  const std::vector<std::pair<std::string, std::string>>& options() const { return options_; }
  const Arguments& operands() const { return operands_; }
  // How many of those came before "--": all, if there was none.
  size_t operands_before_dashes() const { return dashes_at_.value_or(operands_.size()); }

 private:
  std::vector<std::pair<std::string, std::string>> options_;
  Arguments operands_;
  std::optional<size_t> dashes_at_;
};

// "unknown option '--jsno'", with the nearest of `known` as advice.
tl::unexpected<Error> unknown_word(std::string_view kind, std::string_view word,
                                   const std::vector<std::string_view>& known,
                                   std::string_view help = kGeneralHelp);

// Prints on stdout, and gives `status`.
Result<int> show(std::string_view text, int status = 0);

}  // namespace rankrun::ctl
