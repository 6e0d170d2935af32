// The tables of the bash and zsh completion scripts. The scripts' logic is in packaging/completion.
#include <algorithm>
#include <set>

#include "base/shell_words.h"
#include "ctl/commands.h"
#include "manual/parts.h"
#include "plan/binding_request.h"
#include "policy/built_in.h"
#include "starters/choice.h"

namespace rankrun::manual {
namespace {

using Names = std::vector<std::string_view>;

// What the shells can offer for a value, besides its fixed choices.
struct ValueKind {
  std::string_view signs;  // values' names in --help, or options
  std::string_view bash;   // an action of compgen, or one that the script adds
  std::string_view zsh;
};

constexpr auto kValueKinds = std::to_array<ValueKind>({
    {"FILE FILES PATH --output --error", "file", "_files"},
    {"DIR DIRS", "directory", "_files -/"},
    {"COMMAND", "command", " _command_names -e"},
    {"--hosts --host -hosts -host --nodelist --exclude", "hosts", "_sequence _hosts"},
    {"NAME[=VALUE] NAME=VALUE --unset --explain", "export", "_parameters -g \"*export*\""},
    {"--iface --transport-iface -iface", "interface", "_net_interfaces"},
    {"--user", "user", "_users"},
    {"--group", "group", "_groups"},
});

const ValueKind* value_kind(const cli::Option& option) {
  Names signs = words(option.names);
  signs.push_back(option.value);
  const auto found = std::ranges::find_if(kValueKinds, [&](const ValueKind& kind) {
    return std::ranges::find_first_of(signs, words(kind.signs)) != signs.end();
  });
  return found == kValueKinds.end() ? nullptr : &*found;
}

Names value_choices(const cli::Option& option) {
  if (option.names == "--bind") return {plan::kLevelNames.begin(), plan::kLevelNames.end()};
  if (option.names == "--membind")
    return {plan::kMemoryBindingNames.begin(), plan::kMemoryBindingNames.end()};
  if (option.names == "--starter") return starters::starter_names();
  if (option.names == "--transport") return policy::transport_names();
  Names choices;
  if (option.names == "--dialect") {
    for (const cli::Dialect* dialect : kOtherDialects) choices.push_back(dialect->name);
  }
  // "RANK|all|none": what is in lower case stands for itself.
  for (const std::string_view choice : split(option.value, '|')) {
    if (choice == lowercase(choice)) choices.push_back(choice);
  }
  return choices;
}

// How many of the following words belong to the option.
size_t value_count(const cli::Option& option) {
  return option.value.starts_with('[') ? 0 : words(option.value).size();
}

// "NAME COUNT KIND CHOICE...". With a "!" before it, it is skipped over but not offered.
std::string bash_row(std::string_view name, const cli::Option& option) {
  const ValueKind* kind = value_kind(option);
  const size_t count = value_count(option);
  const std::string value =
      count == 0 ? ""
                 : format(" {} {}", kind != nullptr ? kind->bash : "text", join(value_choices(option), " "));
  return std::string(trim(format("{}{} {}{}", option.help.empty() ? "!" : "", name, count, value)));
}

std::string zsh_text(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    if (std::string_view("[]:\\").find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter;
  }
  return escaped;
}

// A specification for _arguments.
std::string zsh_row(std::string_view name, const cli::Option& option) {
  const size_t count = value_count(option);
  std::string row = format("{}*{}{}", option.help.empty() ? "!" : "", name,
                           count == 1 && name.starts_with("--") ? "=" : "");
  if (!option.help.empty()) row += format("[{}]", zsh_text(option.help));
  if (count == 0) return row;
  const ValueKind* kind = value_kind(option);
  const Names choices = value_choices(option);
  std::string action = kind != nullptr ? std::string(kind->zsh) : " ";
  if (!choices.empty()) {
    const std::string list = format("({})", join(choices, " "));
    action = kind == nullptr ? list : format("{{_alternative 'names: :{}' 'choices: :{}'}}", action, list);
  }
  for (const std::string_view value : words(option.value)) row += format(":{}:{}", zsh_text(value), action);
  return row;
}

// A branch of each script's `case`. Of two options with one spelling, the first counts.
void add_table(Parts& parts, std::string_view pattern, const std::vector<cli::Option>& options) {
  std::string bash;
  std::string zsh;
  std::set<std::string_view> seen;
  for (const cli::Option& option : options) {
    for (const std::string_view name : words(option.names)) {
      if (seen.contains(name)) continue;
      seen.insert(name);
      bash += format("        {}\n", command_text({bash_row(name, option)}));
      zsh += format("        {}\n", command_text({zsh_row(name, option)}));
    }
  }
  parts["BASH_TABLES"] += format("    {}) rows=(\n{}    ) ;;\n", pattern, bash);
  parts["ZSH_TABLES"] += format("    {}) rows=(\n{}    ) ;;\n", pattern, zsh);
}

}  // namespace

void add_completion(Parts& parts) {
  std::vector<cli::Option> native;
  for (const cli::OptionGroup& group : cli::native_options())
    native.insert(native.end(), group.options.begin(), group.options.end());
  add_table(parts, "rankrun", native);

  for (const cli::Dialect* dialect : kOtherDialects) {
    std::vector<cli::Option> options(dialect->options.begin(), dialect->options.end());
    for (cli::Option option : native) {  // of these, only the long spellings
      option.names = words(option.names).back();
      options.push_back(option);
    }
    add_table(parts, join(words(dialect->commands), "|"), options);
  }

  for (const ctl::CommandEntry& command : ctl::commands()) {
    std::vector<cli::Option> options = ctl::described_options(command);
    options.push_back({"--help", "", "print this command's help"});
    add_table(parts, format("rankctl-{}", command.name), options);
    parts["COMMAND_NAMES"] += format("{} ", command.name);
    parts["ZSH_COMMANDS"] +=
        format("        {}\n", command_text({format("{}:{}", command.name, command.purpose)}));
  }
  parts["SIGNALS"] = "HUP INT QUIT ABRT KILL USR1 USR2 ALRM TERM CONT STOP TSTP URG XCPU WINCH";
}

}  // namespace rankrun::manual
