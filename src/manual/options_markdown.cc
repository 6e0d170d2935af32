// The tables of docs/options.md, whose other text is in packaging/options.md.in.
#include <algorithm>

#include "cli/mpiexec_variables.h"
#include "ctl/commands.h"
#include "manual/parts.h"

namespace rankrun::manual {
namespace {

// Where the manual explains a group of rankrun's options.
struct GroupPages {
  std::string_view title;
  std::string_view links;
};

constexpr auto kGroupPages = std::to_array<GroupPages>({
    {"Ranks", "[Hosts](hosts.md) and [Environment](environment.md)"},
    {"Placement", "[Placement](placement.md)"},
    {"Input and output", "[Input and output](input-output.md)"},
    {"Ending", "[Exit status](exit-status.md)"},
    {"Policy and transports", "[Policy](policy.md) and [Transports](transports.md)"},
    {"Finding out why",
     "[Less output](input-output.md#less-output), [Troubleshooting](troubleshooting.md) and "
     "[The report](report.md)"},
    {"Reaching hosts", "[Hosts](hosts.md) and [Schedulers](schedulers.md)"},
});

// Puts a backslash before each of the `special` characters.
std::string markdown_escaped(std::string_view text, std::string_view special) {
  std::string escaped;
  for (const char letter : text) {
    if (special.find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter;
  }
  return escaped;
}

std::string markdown_table(std::span<const cli::Option> options) {
  std::string table = "| Option | Meaning |\n|---|---|\n";
  for (const cli::Option& option : options) {
    if (option.help.empty()) continue;
    const std::string usage = format("{} {}", join(words(option.names), ", "), option.value);
    // A bar ends a cell even between backquotes.
    table += format("| `{}` | {} |\n", markdown_escaped(trim(usage), "|"),
                    markdown_escaped(option.help, "|\\*<[`"));
  }
  return table;
}

std::string mpiexec_variables_table() {
  static constexpr auto kTreatments = std::to_array<std::string_view>({"Obeyed", "Ignored", "Warned of"});
  std::string table = "| Variable | Of | It is | Meaning |\n|---|---|---|---|\n";
  for (const cli::mpiexec::Variable& row : cli::mpiexec::variables()) {
    const std::string_view owner = row.owner == cli::Launcher::kPals       ? "PALS"
                                   : row.owner == cli::Launcher::kIntelMpi ? "Intel"
                                                                           : "Hydra";
    table += format("| `{}` | {} | {} | {} |\n", join(words(row.names), "`, `"), owner,
                    kTreatments[static_cast<size_t>(row.treatment)], row.meaning);
  }
  return table;
}

}  // namespace

void add_options_markdown(Parts& parts) {
  parts["MARKDOWN_MPIEXEC_VARIABLES"] = mpiexec_variables_table();
  for (const cli::OptionGroup& group : cli::native_options()) {
    const auto* pages = std::ranges::find(kGroupPages, group.title, &GroupPages::title);
    const std::string reference = pages == kGroupPages.end() ? "" : format("See {}.\n\n", pages->links);
    parts["MARKDOWN_OPTIONS"] +=
        format("### {}\n\n{}{}\n", group.title, reference, markdown_table(group.options));
  }
  for (const ctl::CommandEntry& command : ctl::commands()) {
    parts["MARKDOWN_COMMANDS"] +=
        format("### rankctl {0}\n\n`rankctl {0} {1}`: {2}.\n\n{3}\n", command.name, command.usage,
               command.purpose, markdown_table(ctl::described_options(command)));
  }
  for (const cli::Dialect* dialect : kOtherDialects)
    parts["MARKDOWN_DIALECTS"] += format("### {}\n\n{}\n", dialect->name, markdown_table(dialect->options));
}

}  // namespace rankrun::manual
