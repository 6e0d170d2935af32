#include "cli/option_reader.h"

#include <algorithm>

namespace rankrun::cli {
namespace {

std::string_view without_dashes(std::string_view name) {
  return name.substr(std::min(name.find_first_not_of('-'), name.size()));
}

// Calls `visit` with each spelling and its option, until it returns true; and returns that option.
const Option* search_options(const Dialect& dialect, const auto& visit) {
  const auto search = [&](std::span<const Option> options, bool only_long) -> const Option* {
    for (const Option& option : options) {
      for (std::string_view rest = option.names; !rest.empty();) {
        const std::string_view spelling = rest.substr(0, rest.find(' '));
        if ((!only_long || spelling.starts_with("--")) && visit(spelling, option)) return &option;
        rest.remove_prefix(std::min(spelling.size() + 1, rest.size()));
      }
    }
    return nullptr;
  };
  const Option* found = search(dialect.options, false);
  for (const OptionGroup& group : native_options()) {
    if (found == nullptr) found = search(group.options, !dialect.options.empty());
  }
  return found;
}

const Option* find_option(const Dialect& dialect, std::string_view name) {
  const bool any_dashes = dialect.syntax == Syntax::kAnyDashes || dialect.syntax == Syntax::kAnyCase;
  const std::string wanted = dialect.syntax == Syntax::kAnyCase ? lowercase(name) : std::string(name);
  const std::string_view bare = without_dashes(wanted);
  const Option* exact = search_options(dialect, [&](std::string_view spelling, const Option&) {
    return any_dashes ? spelling.ends_with(bare) && without_dashes(spelling) == bare : spelling == wanted;
  });
  const bool takes_abbreviations = dialect.syntax == Syntax::kGetopt || dialect.syntax == Syntax::kAnyDashes;
  if (exact != nullptr || !takes_abbreviations || !name.starts_with("--")) return exact;
  // getopt lets a long name be cut short, as long as it fits only one option.
  const Option* only = nullptr;
  size_t count = 0;
  for (const Option& option : dialect.options) {
    for (const std::string_view spelling : words(option.names)) {
      if (!spelling.starts_with(name)) continue;
      only = &option;
      ++count;
    }
  }
  return count == 1 ? only : nullptr;
}

std::string see_help(const Dialect& dialect) { return format("See {} --help.", dialect.name); }

tl::unexpected<Error> unknown_option(const Dialect& dialect, std::string_view name) {
  std::vector<std::string_view> spellings;
  std::vector<std::string_view> bare_names;
  search_options(dialect, [&](std::string_view spelling, const Option&) {
    spellings.push_back(spelling);
    bare_names.push_back(without_dashes(spelling));
    return false;
  });
  std::string advice = see_help(dialect);
  if (const auto guess = nearest(lowercase(without_dashes(name)), bare_names)) {
    advice = format("Did you mean {}? {}",
                    spellings[std::ranges::find(bare_names, *guess) - bare_names.begin()], advice);
  }
  return fail("unknown option " + in_quotes(name), advice);
}

bool needs_value(const Option& option) { return !option.value.empty() && !option.value.starts_with('['); }

// Checks that the option has a value if and only if it takes one, applies it, and counts what it added to the
// job's size. `option` is null if `name` is unknown.
Result<> apply_found(Parsing& parsing, const Dialect& dialect, const Option* option, std::string_view name,
                     std::optional<std::string_view> value) {
  if (option == nullptr) return unknown_option(dialect, name);
  if (option->value.empty() && value) return fail(format("{} takes no value", name), see_help(dialect));
  if (needs_value(*option) && !value)
    return fail(format("{} needs a value: {} {}", name, name, option->value));
  Request& request = parsing.request;
  const size_t own_edits = parsing.program.edits.size();
  const size_t shared_edits = request.every_program.edits.size();
  auto applied = option->apply(parsing, value.value_or(""));
  if (!applied) return fail(format("{} {}", name, applied.error().message), applied.error().advice);
  RANKRUN_TRY(request.size.add_edits(std::span(parsing.program.edits).subspan(own_edits)));
  RANKRUN_TRY(request.size.add_edits(std::span(request.every_program.edits).subspan(shared_edits)));
  return request.size.add_text(value.value_or(""));
}

std::optional<std::string_view> take_word(std::span<const std::string> words, size_t& next) {
  if (next >= words.size()) return std::nullopt;
  return words[next++];
}

// One option as the command line has it.
struct WrittenOption {
  const Option* option = nullptr;  // null if it is unknown
  std::string_view name;
  std::string_view key;  // the first of two values
  std::optional<std::string_view> value;
};

// Takes the option at `next` and its values, and moves past them.
WrittenOption take_option(const Dialect& dialect, std::span<const std::string> words, size_t& next) {
  const std::string_view word = words[next];
  ++next;
  WrittenOption written{.name = word.substr(0, word.find('='))};
  std::optional<std::string_view>& value = written.value;
  if (written.name.size() < word.size()) value = word.substr(written.name.size() + 1);
  // "-n4", which every dialect accepts.
  if (word.starts_with("-n") && parse_integer<uint64_t>(word.substr(2))) {
    written.name = "-n";
    value = word.substr(2);
  }
  written.option = find_option(dialect, written.name);
  if (written.option == nullptr) return written;
  if (needs_value(*written.option) && !value) value = take_word(words, next);
  const bool takes_two_values = written.option->value.find(' ') != std::string_view::npos;
  if (!takes_two_values || !value) return written;
  // "KEY=VALUE" in one word, or "KEY VALUE" in two.
  const size_t equals = value->find('=');
  written.key = value->substr(0, equals);
  value = equals == std::string_view::npos ? take_word(words, next) : value->substr(equals + 1);
  return written;
}

bool is_foreign(const Dialect& dialect, const WrittenOption& written, bool has_more_words) {
  if (written.option == nullptr) return true;
  // Hydra would take Open MPI's "-H n1" for a call for help.
  if (written.name == "-H" && written.option->value.empty()) return has_more_words;
  const auto is_same = [&](const Option& option) { return &option == written.option; };
  return !written.name.starts_with("--") && std::ranges::none_of(dialect.options, is_same);
}

// "-lN2" is -l and -N 2.
Result<> read_letters(Parsing& parsing, const Dialect& dialect, std::span<const std::string> words,
                      size_t& next) {
  std::string_view rest = std::string_view(words[next]).substr(1);
  ++next;
  while (!rest.empty()) {
    const std::string name{'-', rest.front()};
    rest.remove_prefix(1);
    const Option* option = find_option(dialect, name);
    std::optional<std::string_view> value;
    if (option != nullptr && !option->value.empty() && !rest.empty()) value = std::exchange(rest, "");
    if (option != nullptr && needs_value(*option) && !value) value = take_word(words, next);
    RANKRUN_TRY(apply_found(parsing, dialect, option, name, value));
  }
  return {};
}

}  // namespace

Result<> read_option(Parsing& parsing, const Dialect& dialect, std::span<const std::string> words,
                     size_t& next) {
  const std::string_view word = words[next];
  if (dialect.syntax == Syntax::kGetopt && !word.starts_with("--") && word.size() > 1)
    return read_letters(parsing, dialect, words, next);
  const WrittenOption written = take_option(dialect, words, next);
  parsing.key = written.key;
  return apply_found(parsing, dialect, written.option, written.name, written.value);
}

SkimmedLine skim_options(const Dialect& dialect, std::span<const std::string> words) {
  SkimmedLine line;
  for (size_t next = 0; next < words.size(); ++next) {
    while (next < words.size() && words[next].starts_with('-') && words[next] != "--") {
      const WrittenOption written = take_option(dialect, words, next);
      if (is_foreign(dialect, written, next < words.size())) ++line.foreign_options;
    }
    if (next < words.size() && words[next] == "--") ++next;
    const size_t start = next;
    while (next < words.size() && words[next] != ":") ++next;
    if (line.first_command.empty()) line.first_command = words.subspan(start, next - start);
  }
  return line;
}

Result<> apply_named_option(Parsing& parsing, const Dialect& dialect, std::string_view name,
                            std::optional<std::string_view> value) {
  return apply_found(parsing, dialect, find_option(dialect, name), name, value);
}

}  // namespace rankrun::cli
