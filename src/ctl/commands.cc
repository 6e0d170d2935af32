#include "ctl/commands.h"

#include <algorithm>
#include <array>

#include "base/version.h"
#include "ctl/words.h"

namespace rankrun::ctl {
namespace {

struct CommandEntry {
  std::string_view name;
  std::string_view usage;
  std::string_view purpose;
  Result<int> (*run)(const Arguments&);
  bool has_own_help = false;
};

constexpr auto kCommands = std::to_array<CommandEntry>({
    {"ps", "[--json]", "list your jobs on this host; root sees everyone's", run_ps},
    {"status", "[JOB] [--ranks RANKS] [--all] [--watch] [--json]",
     "show ranks by state; --all lists every rank", run_status},
    {"stacks", "[JOB] [--ranks RANKS] [--full] [--json]", "merge all ranks' stacks; --full goes inside MPI",
     run_stacks},
    {"signal", "SIGNAL [JOB] [--ranks RANKS] [--json]", "send a signal to the ranks", run_signal},
    {"kill", "[JOB] [--ranks RANKS] [--json]", "end the job, or kill some of its ranks", run_kill},
    {"diff", "LAUNCHER|FILE LAUNCHER|FILE [--all] [--json]",
     "show what differs for ranks under two launchers", run_diff},
    {"probe", "LAUNCHER [--output FILE]", "save what ranks get under a launcher, for diff", run_probe},
    {"doctor", "[--hosts LIST] [--hostfile FILE] [--json] [PROGRAM]",
     "check what a launch needs on every host", run_doctor},
    {"pool", "[--hosts LIST] [--hostfile FILE] [--ppn SLOTS] -- COMMAND...",
     "keep agents up for every rankrun that COMMAND runs", run_pool},
    {"policy", "check ...", "test a policy before deploying it", run_policy, true},
});

std::string usage_of(const CommandEntry& command) {
  return format("  rankctl {} {}\n      {}\n", command.name, command.usage, command.purpose);
}

std::string general_help() {
  std::string text = "Usage: rankctl COMMAND [ARGUMENT...]\nLooks at rankrun's jobs, policies and hosts.\n\n";
  for (const CommandEntry& command : kCommands) text += usage_of(command);
  return text +
         "\nJOB may be left out when you have one job on this host. RANKS is as in 0,4-7.\n"
         "LAUNCHER is a quoted command, such as 'srun -N2 -n2'.\n";
}

bool asks_for_help(std::string_view word) { return word == "--help" || word == "-h"; }

}  // namespace

Result<int> run(const Arguments& arguments) {
  if (arguments.empty()) return fail("rankctl needs a command", "See rankctl --help.");
  if (asks_for_help(arguments[0]) || arguments[0] == "help") return show(general_help());
  if (arguments[0] == "--version") return show(format("rankctl {}\n", version()));
  std::vector<std::string_view> names;
  for (const CommandEntry& command : kCommands) {
    names.push_back(command.name);
    if (command.name != arguments[0]) continue;
    if (!command.has_own_help && arguments.size() > 1 && asks_for_help(arguments[1]))
      return show("Usage:\n" + usage_of(command));
    return command.run({arguments.begin() + 1, arguments.end()});
  }
  return unknown_word("command", arguments[0], names);
}

}  // namespace rankrun::ctl
