#include "ctl/commands.h"

#include <algorithm>
#include <array>

#include "base/version.h"
#include "cli/command_line.h"
#include "ctl/policy_check_options.h"
#include "ctl/words.h"
#include "sweep/own_pool.h"

namespace rankrun::ctl {
namespace {

constexpr auto kCommands = std::to_array<CommandEntry>({
    {"ps", "[--json]", "list your jobs on this host; root sees everyone's", run_ps, kPsOptions},
    {"status", "[JOB] [--ranks RANKS] [--all] [--watch] [--json]",
     "show a job's ranks by state, or a pool's slots and queue", run_status, kStatusOptions},
    {"stacks", "[JOB] [--ranks RANKS] [--threads] [--samples N] [--full] [--json]",
     "merge all ranks' stacks; --full goes inside MPI", run_stacks, kStacksOptions},
    {"signal", "SIGNAL [JOB] [--ranks RANKS] [--json]", "send a signal to the ranks", run_signal,
     kSignalOptions},
    {"kill", "[JOB] [--ranks RANKS] [--json]", "end the job, or kill some of its ranks", run_kill,
     kSignalOptions},
    {"gdb", "RANK [JOB] [--gdb PROGRAM] [-- GDB_ARGUMENT...]",
     "attach gdb to a rank, on whichever host it runs", run_gdb, kGdbOptions},
    {"release", "[JOB] [--json]", "let the ranks of rankrun --hold run", run_release, kPsOptions},
    {"diff", "LAUNCHER|FILE LAUNCHER|FILE [--all] [--json]",
     "show what differs for ranks under two launchers", run_diff, kDiffOptions},
    {"probe", "LAUNCHER [--output FILE]", "save what ranks get under a launcher, for diff", run_probe,
     kProbeOptions},
    {"doctor", "[--hosts LIST] [--hostfile FILE] [--json] [PROGRAM]",
     "check what a launch needs on every host", run_doctor, kDoctorOptions},
    {"pool", "[--hosts LIST] [--hostfile FILE] [--ppn SLOTS] -- COMMAND...",
     "keep agents up for every rankrun that COMMAND runs", run_pool, kPoolOptions},
    {"sweep", "--results FOLDER [--retries N] [POOL_OPTION...] FILE",
     "run each line of FILE as rankrun's arguments; again to resume", run_sweep, kSweepOptions},
    {"policy", "check [OPTION...] [FILE...] [-- PROGRAM [ARGUMENT...]]", "test a policy before deploying it",
     run_policy},
});

struct OwnOption {
  std::string_view command;  // empty for all
  cli::Option option;
};

// An option that is not here means what it does to rankrun.
constexpr auto kOwnOptions = std::to_array<OwnOption>({
    {"", {"--json", "", "print JSON"}},
    {"", {"--ranks", "RANKS", "only these ranks, as in 0,4-7"}},
    {"status", {"--all", "", "list every rank, even of a large group"}},
    {"status", {"--watch", "", "repeat every second until the job ends"}},
    {"stacks", {"--full", "", "show the frames inside MPI and Python's interpreter too"}},
    {"stacks", {"--threads", "", "show other threads and child processes too"}},
    {"stacks", {"--samples", "N", "take N, half a second apart, and say who has not moved"}},
    {"gdb", {"--gdb", "PROGRAM", "run this in place of gdb"}},
    {"diff", {"--all", "", "show job ids, ports and the launchers' own variables too"}},
    {"probe", {"--output", "FILE", "save the probe in this file"}},
    {"doctor", {"--start-timeout", "SECONDS", "wait this long for hosts to start (default 15)"}},
    {"", {"--ppn", "SLOTS", "slots on each host"}},
    {"", {"--starter", "NAME", "local, ssh, slurm, lsf, pbs, sge or flux"}},
    {"", {"--fanout", "K", "hosts that each agent starts (default: the pool starts all)"}},
    {"", {"--lost-timeout", "SECONDS", "a host this long silent is lost (default 120)"}},

    {"sweep", {"--results", "FOLDER", "for results.jsonl and each job's output"}},
    {"sweep", {"--retries", "N", "run a job that fails up to N more times (default 0)"}},
});

cli::Option described_option(std::string_view command, std::string_view name) {
  for (const OwnOption& own : kOwnOptions) {
    if (own.option.names == name && (own.command.empty() || own.command == command)) return own.option;
  }
  for (const cli::OptionGroup& group : cli::native_options()) {
    for (const cli::Option& option : group.options) {
      if (matches_any(words(option.names), name)) return {name, option.value, option.help};
    }
  }
  return {name};
}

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

std::span<const CommandEntry> commands() { return kCommands; }

std::vector<cli::Option> described_options(const CommandEntry& command) {
  if (command.run == run_policy) return policy_check_options();
  std::vector<cli::Option> options;
  for (const std::string_view word : words(command.options))
    options.push_back(described_option(command.name, word.substr(0, word.find('='))));
  return options;
}

Result<int> run(const Arguments& arguments) {
  if (!arguments.empty() && arguments[0] == kGdbLinkFlag)
    return run_gdb_link({arguments.begin() + 1, arguments.end()});
  if (arguments.size() > 1 && arguments[0] == sweep::kOwnPoolFlag)
    return run_pool_of_sweep({arguments.begin() + 1, arguments.end()});
  if (arguments.empty()) return fail("rankctl needs a command", "See rankctl --help.");
  if (asks_for_help(arguments[0]) || arguments[0] == "help") return show(general_help());
  if (arguments[0] == "--version") return show(format("rankctl {}\n", version()));
  std::vector<std::string_view> names;
  for (const CommandEntry& command : kCommands) {
    names.push_back(command.name);
    if (command.name != arguments[0]) continue;
    if (!command.options.empty() && arguments.size() > 1 && asks_for_help(arguments[1]))
      return show(
          format("Usage:\n{}\n{}", usage_of(command), cli::option_lines(described_options(command), 26)));
    return command.run({arguments.begin() + 1, arguments.end()});
  }
  return unknown_word("command", arguments[0], names);
}

}  // namespace rankrun::ctl
