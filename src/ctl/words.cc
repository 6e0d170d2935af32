#include "ctl/words.h"

#include <unistd.h>

#include <algorithm>

#include "os/fd.h"

namespace rankrun::ctl {

Result<Words> Words::parse(const Arguments& arguments, std::string_view options, bool operand_ends_options,
                           std::string_view help) {
  const auto specifications = words(options);
  std::vector<std::string_view> names;
  names.reserve(specifications.size());
  for (const std::string_view specification : specifications)
    names.push_back(specification.substr(0, specification.find('=')));

  Words parsed;
  bool only_operands = false;
  for (size_t next = 0; next < arguments.size();) {
    const std::string& word = arguments[next++];
    if (only_operands || !word.starts_with('-') || word == "-") {
      parsed.operands_.push_back(word);
      only_operands |= operand_ends_options;
      continue;
    }
    if (word == "--") {
      only_operands = true;
      parsed.dashes_at_ = parsed.operands_.size();
      continue;
    }
    const std::string name = word.substr(0, word.find('='));
    const auto known = std::ranges::find(names, name);
    if (known == names.end()) return unknown_word("option", name, names, help);
    const bool takes_value = specifications[static_cast<size_t>(known - names.begin())].ends_with('=');
    const bool has_value = name.size() < word.size();
    if (has_value && !takes_value) return fail(name + " takes no value");
    if (takes_value && !has_value && next == arguments.size()) return fail(name + " needs a value");
    std::string value;
    if (has_value) {
      value = word.substr(name.size() + 1);
    } else if (takes_value) {
      value = arguments[next++];
    }
    parsed.options_.emplace_back(name, std::move(value));
  }
  return parsed;
}

std::optional<std::string> Words::value(std::string_view option) const {
  std::optional<std::string> last;
  for (const auto& [name, given] : options_) {
    if (name == option) last = given;
  }
  return last;
}

tl::unexpected<Error> unknown_word(std::string_view kind, std::string_view word,
                                   const std::vector<std::string_view>& known, std::string_view help) {
  const auto guess = nearest(word, known);
  return fail(format("unknown {} {}", kind, in_quotes(word)),
              format("{}See {}.", guess ? format("Did you mean {}? ", *guess) : "", help));
}

Result<int> show(std::string_view text, int status) {
  if (const int error = os::write_all(STDOUT_FILENO, text); error != 0)
    return os::system_failure("write to standard output", error);
  return status;
}

}  // namespace rankrun::ctl
