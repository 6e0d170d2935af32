// The small notations of base and plan.
#include <algorithm>

#include "base/id_set.h"
#include "base/json.h"
#include "base/shell_words.h"
#include "base/text.h"
#include "plan/output_pattern.h"
#include "target.h"

namespace rankrun::fuzz {
namespace {

void fuzz_id_sets(std::string_view input) {
  const auto first = IdSet::from_text(take_part(input));
  const auto second = IdSet::from_text(input);
  if (!first) return;
  require(IdSet::from_text(first->text()) == first, "a set is read back from its text");
  if (!second) return;
  IdSet either = *first;
  either.add(*second);
  const IdSet both = first->common(*second);
  require(either.size() + both.size() == first->size() + second->size(), "union and intersection add up");
  require(first->overlaps(*second) != both.empty(), "sets overlap if they have something in common");
}

void fuzz_shell_words(std::string_view input) {
  const std::vector<std::string> as_word{std::string(input)};
  if (const auto escaped = escape_for_any_shell(input))
    require(split_command(*escaped) == as_word, "an escaped word is read back as one word");
  const auto command = split_command(input);
  if (command && printable(input, 1000) == input)
    require(split_command(command_text(*command)) == command, "a command that is shown can be pasted");
}

void fuzz_output_patterns(std::string_view input) {
  const plan::PatternValues values{.rank = 4'000'000'000, .node = 7, .host = "n1.site", .job = "job"};
  require(plan::expand_pattern(input, values).has_value() == plan::expand_pattern(input, {}).has_value(),
          "a pattern that passes the check suits every rank");
  require(plan::expand_pattern(plan::literal_pattern(input), values) == input,
          "a literal pattern expands to its text");
}

void fuzz_text(std::string_view input) {
  require(from_hex(to_hex(input)) == input, "hex is read back");
  const auto is_control = [](unsigned char c) { return c < ' ' || c == 0x7f; };
  require(std::ranges::none_of(printable(input, 20), is_control), "a message holds no control character");
  // The longest time can be rounded up to one more second than can be given.
  if (const auto time = parse_seconds(input); time && *time < std::chrono::seconds(UINT32_MAX))
    require(parse_seconds(words(seconds_text(*time))[0]) == time, "a time is read back from its text");
  for (const std::string_view line : text_lines(input).value_or(std::vector<std::string_view>()))
    require(line.find_first_of("\r\n") == std::string_view::npos, "a line holds no line ending");
  const std::string_view pattern = take_part(input);
  require(matches(pattern, join(split(pattern, '*'), input)), "a star stands for anything");
}

void fuzz_json(std::string_view input) {
  const auto json = Json::parse(input);
  if (!json) return;
  const auto again = Json::parse(json->text());
  require(again && again->text() == json->text(), "JSON is read back as it was written");
}

}  // namespace

std::vector<Target> notation_targets() {
  return {
      {"id-sets", fuzz_id_sets, {"0-3,7\f2-9", "9, 1 - 4,2147483647"}, "- , 2147483647"},
      {"shell-words", fuzz_shell_words, {R"(ssh -o 'a b' "c \" d" e\ f '')", "a\\\nb"}, R"(' " \ '')"},
      {"output-patterns", fuzz_output_patterns, {"out.%3r.%_2n.%h%H%j%s%%"}, "% %_ %r %20n"},
      {"text", fuzz_text, {"0.25", "4294967295.9991", "\xEF\xBB\xBF\r\nb\rc\n", "a*b*\fab"}, ". * \xC2\xA0"},
      {"json",
       fuzz_json,
       {R"({"a":[1,-2.5e3,true,null],"b\"[":{"c":"\u00e9"}})"},
       R"([[[[ {"": ]]]] \" 1e999)"},
  };
}

}  // namespace rankrun::fuzz
