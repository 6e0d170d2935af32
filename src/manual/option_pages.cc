// The options and commands of rankrun(1) and rankctl(1).
#include <cctype>

#include "ctl/commands.h"
#include "manual/parts.h"

namespace rankrun::manual {
namespace {

// Words in capitals stand for something else, and are set in italics.
std::string with_placeholders(std::string_view text) {
  std::string marked;
  bool is_inside = false;
  for (const char letter : text) {
    const bool is_capital = std::isupper(static_cast<unsigned char>(letter)) != 0;
    if (is_capital != is_inside) marked += is_capital ? "\\fI" : "\\fR";
    is_inside = is_capital;
    marked += roff({&letter, 1});
  }
  return is_inside ? marked + "\\fR" : marked;
}

std::string option_items(std::span<const cli::Option> options) {
  std::string text;
  for (const cli::Option& option : options) {
    if (option.help.empty()) continue;
    std::vector<std::string> spellings;
    for (const std::string_view name : words(option.names)) spellings.push_back("\\fB" + roff(name) + "\\fR");
    const std::string value = option.value.empty() ? "" : " " + with_placeholders(option.value);
    text += roff_item(join(spellings, ", ") + value, option.help);
  }
  return text;
}

}  // namespace

std::string roff(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    switch (letter) {
      case '\\':
        escaped += "\\e";
        break;
      case '-':
        escaped += "\\-";
        break;
      case '\'':
        escaped += "\\(aq";
        break;
      case '"':
        escaped += "\\(dq";
        break;
      default:
        escaped += letter;
    }
  }
  return escaped;
}

std::string roff_item(std::string_view tag, std::string_view text) {
  std::string item = format(".TP\n{}\n", tag);
  constexpr size_t kWidth = 78;
  std::string line;
  for (const std::string_view word : words(text)) {
    const std::string escaped = roff(word);
    if (!line.empty() && line.size() + escaped.size() >= kWidth) {
      item += line + '\n';
      line.clear();
    }
    if (!line.empty()) {
      line += ' ';
    } else if (word.starts_with('.')) {
      line += "\\&";  // roff takes a line that starts with a dot for a command
    }
    line += escaped;
  }
  return item + line + '\n';
}

Result<> add_option_pages(Parts& parts) {
  for (const cli::OptionGroup& group : cli::native_options())
    parts["OPTIONS"] += format(".SS {}\n{}", group.title, option_items(group.options));
  for (const cli::Dialect* dialect : kOtherDialects) {
    parts["DIALECTS"] += format(".SS {}\n{}", dialect->name, option_items(dialect->options));
  }
  for (const ctl::CommandEntry& command : ctl::commands()) {
    const std::vector<cli::Option> options = ctl::described_options(command);
    for (const cli::Option& option : options) {
      if (!option.help.empty()) continue;
      return fail(format("{} of rankctl {} has no description", option.names, command.name),
                  "Add it to kOwnOptions in src/ctl/commands.cc.");
    }
    const std::string usage = format("\\fB{}\\fR {}", command.name, with_placeholders(command.usage));
    parts["SYNOPSES"] += format("\\fBrankctl\\fR {}\n.br\n", usage);
    parts["COMMANDS"] += format("{}.RS\n{}.RE\n", roff_item(usage, command.purpose), option_items(options));
  }
  return {};
}

}  // namespace rankrun::manual
