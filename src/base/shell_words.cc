#include "base/shell_words.h"

#include <algorithm>
#include <optional>

#include "base/text.h"

namespace rankrun {
namespace {

bool means_nothing_to_a_shell(char c) {
  constexpr std::string_view kPlainPunctuation = "_-+/.,:@=";
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
         static_cast<unsigned char>(c) >= 0x80 || kPlainPunctuation.find(c) != std::string_view::npos;
}

}  // namespace

Result<std::vector<std::string>> split_command(std::string_view command) {
  std::vector<std::string> found;
  bool in_word = false;
  char open_quote = 0;
  for (size_t i = 0; i < command.size(); ++i) {
    // A backslash before a newline continues the line.
    if (open_quote != '\'' && command.substr(i, 2) == "\\\n") {
      ++i;
      continue;
    }
    const char c = command[i];
    if (open_quote == 0 && (c == ' ' || c == '\t' || c == '\n' || c == '\r')) {
      in_word = false;
      continue;
    }
    if (!in_word) found.emplace_back();
    in_word = true;
    const char next = i + 1 < command.size() ? command[i + 1] : '\0';
    const bool can_be_escaped = open_quote == 0 || (open_quote == '"' && (next == '"' || next == '\\'));
    if (c == '\\' && next != 0 && can_be_escaped) {
      found.back() += next;
      ++i;
    } else if (open_quote == 0 && (c == '\'' || c == '"')) {
      open_quote = c;
    } else if (c == open_quote) {
      open_quote = 0;
    } else {
      found.back() += c;
    }
  }
  if (open_quote != 0) return fail(format("{} has an unclosed quote", in_quotes(command)));
  return found;
}

std::string_view without_comment(std::string_view command) {
  bool in_word = false;
  char open_quote = 0;
  for (size_t i = 0; i < command.size(); ++i) {
    const char c = command[i];
    if (c == '#' && !in_word) return command.substr(0, i);
    in_word = open_quote != 0 || (c != ' ' && c != '\t');
    if (c == '\\' && open_quote != '\'') {
      ++i;
    } else if (c == open_quote) {
      open_quote = 0;
    } else if (open_quote == 0 && (c == '\'' || c == '"')) {
      open_quote = c;
    }
  }
  return command;
}

Result<std::string> escape_for_any_shell(std::string_view word) {
  if (word.empty()) return "''";
  std::string escaped;
  for (const char c : word) {
    if (static_cast<unsigned char>(c) < ' ') {
      return fail(
          format("{} holds a control character, which cannot pass through a login shell", in_quotes(word)));
    }
    // Backslashes, because quotes do not protect '!' in csh or '\' in fish.
    if (!means_nothing_to_a_shell(c)) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

std::string command_text(const std::vector<std::string>& command) {
  constexpr size_t kLongestWordShown = 1000;
  std::vector<std::string> shown;
  for (const std::string& word : command) {
    const std::string text = printable(word, kLongestWordShown);
    const bool plain = !word.empty() && std::ranges::all_of(word, means_nothing_to_a_shell);
    shown.push_back(plain ? text : "'" + join(split(text, '\''), "'\\''") + "'");
  }
  return join(shown, " ");
}

}  // namespace rankrun
