#include "cli/command_line.h"

#include <algorithm>

#include "base/shell_words.h"
#include "base/version.h"
#include "cli/actions.h"
#include "cli/dialect_choice.h"
#include "cli/job_files.h"
#include "cli/option_reader.h"

namespace rankrun::cli {
namespace {

// What `later` says is added to `program`, and wins.
void merge_program(ProgramRequest& program, const ProgramRequest& later) {
  if (later.rank_count) program.rank_count = later.rank_count;
  if (!later.directory.empty()) program.directory = later.directory;
  if (later.inherited) program.inherited = later.inherited;
  program.edits.insert(program.edits.end(), later.edits.begin(), later.edits.end());
}

// Reads "[OPTION...] PROGRAM [ARGUMENT...]", again after each ':'. The last may lack its program if a file is
// to give the programs.
Result<> read_programs(Parsing& parsing, const Dialect& dialect, std::span<const std::string> arguments) {
  for (size_t next = 0;; ++next) {
    while (next < arguments.size() && arguments[next].starts_with('-') && arguments[next] != "--") {
      RANKRUN_TRY(read_option(parsing, dialect, arguments, next));
      if (parsing.request.action != Request::Action::kLaunch) return {};
    }
    const bool has_dashes = next < arguments.size() && arguments[next] == "--";
    if (has_dashes) ++next;

    // After rankrun's own "--", even a ':' is an argument. The other launchers' only ends the options.
    const bool is_verbatim = has_dashes && &dialect == &kOwnDialect;
    std::vector<std::string>& command = parsing.program.arguments;
    for (; next < arguments.size() && (is_verbatim || arguments[next] != ":"); ++next)
      command.push_back(!is_verbatim && arguments[next] == "\\:" ? ":" : arguments[next]);
    if (command.empty() && next == arguments.size() && !parsing.program_file.empty()) return {};
    // --explain runs nothing, so any program that every host has will do.
    if (command.empty() && parsing.request.programs.empty() && !parsing.request.policy.explained.empty())
      command = {"/bin/sh"};
    if (command.empty() && parsing.request.programs.empty())
      return fail("no program is named", format("Try: {0} -n 4 ./program. See {0} --help.", dialect.name));
    if (command.empty())
      return fail("no program follows the ':'", "To pass a colon to a program, write '\\:' in quotes.");
    RANKRUN_TRY(parsing.request.size.add_program(command));
    parsing.request.programs.push_back(std::exchange(parsing.program, {}));
    if (next == arguments.size()) return {};
  }
}

void drop_program_options(Parsing& parsing) {
  const ProgramRequest dropped = std::exchange(parsing.program, {});
  const std::string reason = format("beside {}, it counts only inside the file", parsing.program_file_option);
  if (!dropped.hosts.empty()) action::warn(parsing, "the list of hosts", reason);
  if (!dropped.directory.empty()) action::warn(parsing, "the directory", reason);
  if (dropped.rank_count) action::warn(parsing, "the number of ranks", reason);
  for (const plan::VariableEdit& edit : dropped.edits) {
    if (parsing.caller.get(edit.name) != edit.value)
      action::warn(parsing, format("the value for {}", edit.name), reason);
  }
}

// Reads each line of an app file as a command line of its own. The options of the real one hold for them all.
Result<> read_program_file(Parsing& parsing, const Dialect& dialect) {
  Request& request = parsing.request;
  if (!request.programs.empty())
    return fail(
        format("{} gives the programs, so the command line cannot name one", parsing.program_file_option));
  if (parsing.program_file_stands_alone) drop_program_options(parsing);
  merge_program(request.every_program, parsing.program);
  request.hosts.insert(request.hosts.end(), parsing.program.hosts.begin(), parsing.program.hosts.end());
  const std::string path = std::exchange(parsing.program_file, {});
  parsing.is_in_program_file = true;
  return for_each_line(parsing, path, [&](std::string_view line) -> Result<> {
    RANKRUN_ASSIGN(std::vector<std::string> arguments, split_command(line));
    arguments.erase(std::ranges::find(arguments, "#"), arguments.end());
    if (parsing.skips_lines_without_program && skim_options(dialect, arguments).first_command.empty())
      return {};
    parsing.program = {};
    RANKRUN_TRY(read_programs(parsing, dialect, arguments));
    if (parsing.program_file.empty()) return {};
    return fail(format("{} cannot be used inside such a file", parsing.program_file_option));
  });
}

// The checks that need the whole command line.
Result<> check_programs(const Parsing& parsing) {
  Request& request = parsing.request;
  std::vector<ProgramRequest>& programs = request.programs;
  const auto lacks_hosts = [](const ProgramRequest& program) { return program.hosts.empty(); };
  // Hosts that only the first program names are the whole job's.
  if (request.hosts.empty() && std::all_of(programs.begin() + 1, programs.end(), lacks_hosts))
    request.hosts = std::exchange(programs.front().hosts, {});
  if (!request.open_mpi && request.hosts.empty() && !std::ranges::all_of(programs, lacks_hosts) &&
      std::ranges::any_of(programs, lacks_hosts)) {
    return fail("only some of the programs name their hosts",
                "Name hosts for each, or once for the whole job.");
  }
  // mpiexec gives a program without -n one round over the job's hosts.
  const bool has_default =
      request.mapping.kind == plan::Mapping::Kind::kRounds && std::ranges::all_of(programs, lacks_hosts);
  uint64_t total = 0;
  for (const ProgramRequest& program : programs) {
    total += program.rank_count.value_or(0);

    if (programs.size() == 1 || program.rank_count || has_default) continue;
    return fail(format("{} needs -n, since the job has several programs", in_quotes(program.arguments[0])),
                "To pass a colon to a program, write '\\:' in quotes.");
  }
  if (parsing.lists_each_rank && total > request.mapping.turns.size())
    return fail(
        format("{} were asked for, and {} are listed", counted(total, "rank"), request.mapping.turns.size()));
  if (request.restarts.restarts == 0 && (request.restarts.spares > 0 || request.restarts.least_hosts))
    return fail(format("{} needs --restarts", request.restarts.spares > 0 ? "--spares" : "--min-hosts"));
  if (request.starter != "join" && (request.join.host_count || request.join.index))
    return fail(format("{} needs --join, or --starter join", request.join.index ? "--node-index" : "--nodes"),
                "To choose hosts that rankrun reaches by itself, use --hosts.");
  if (request.json && !request.dry_run) return fail("--json needs --dry-run");
  if (request.binding.gpu_peers && request.binding.gpus_per_rank == 0)
    return fail("--gpu-peers needs --gpus-per-rank");
  return {};
}

// Tools take the first number, or the first line's last word, for the version of the MPI's launcher.
std::string version_text(Launcher launcher) {
  std::string own = format("rankrun {}\n", version());
  if (launcher == Launcher::kUnknown) return own;
  return format("rankrun with the options of {}\n{}", launcher_title(launcher), own);
}

std::string help_text(const Dialect& dialect) {
  std::string text;
  if (&dialect != &kOwnDialect) {
    text = format(
        "Usage: {0} [OPTION...] PROGRAM [ARGUMENT...]\nThis is rankrun, with the options of {0}.\n\n{1}\n"
        "The long options of rankrun --help work too, where they do not clash with these.\n",
        dialect.name, option_lines(dialect.options, 42));
  } else {
    text =
        "Usage: rankrun [OPTION...] PROGRAM [ARGUMENT...] [: -n N [OPTION...] PROGRAM...]\n"
        "Starts an MPI, OpenSHMEM or plain program as a parallel job.\n\n"
        "  rankrun -n 4 ./app                  on this machine\n"
        "  rankrun --hosts n1:2,n2:2 ./app     over ssh\n"
        "  rankrun ./app                       on a batch job's whole allocation\n";
    for (const OptionGroup& group : native_options())
      text += format("\n{}:\n{}", group.title, option_lines(group.options, 26));
  }
  return text +
         "\nThe exit status is that of the first rank to fail or abort (128+S for signal S),\n"
         "or 124 time limit, 125 rankrun failed, 126 not executable, 127 not found.\n";
}

}  // namespace

Result<> apply_option(Request& request, const Environment& caller, std::string_view name,
                      std::optional<std::string_view> value) {
  Parsing parsing{request, caller};
  RANKRUN_TRY(apply_named_option(parsing, kOwnDialect, name, value));
  if (request.programs.empty()) merge_program(request.every_program, parsing.program);
  for (ProgramRequest& program : request.programs) merge_program(program, parsing.program);
  return {};
}

Result<Request> parse_command_line(std::string_view invoked_as, const std::vector<std::string>& arguments,
                                   const Environment& caller, Request defaults, FileReader read_file,
                                   const FileLookup& files) {
  std::span<const std::string> rest = arguments;
  RANKRUN_ASSIGN(DialectChoice choice, choose_dialect(invoked_as, rest, caller, files));
  const Dialect* const dialect = choice.dialect;
  Request request = std::move(defaults);
  if (dialect != &kOwnDialect) request.dialect = dialect->name;
  request.installation = std::move(choice.installation);
  Parsing parsing{request, caller, std::move(read_file), files};
  parsing.command = base_name(invoked_as);
  parsing.arguments = rest;
  if (dialect->begin != nullptr) {
    RANKRUN_TRY(dialect->begin(parsing));
  }
  RANKRUN_TRY(read_programs(parsing, *dialect, rest));
  if (request.action == Request::Action::kLaunch && !parsing.program_file.empty()) {
    RANKRUN_TRY(read_program_file(parsing, *dialect));
  }
  if (request.action != Request::Action::kLaunch) return request;
  for (ProgramRequest& program : request.programs) {
    if (!program.rank_count) program.rank_count = request.every_program.rank_count;
  }
  if (dialect->finish != nullptr) {
    RANKRUN_TRY(dialect->finish(parsing));
  }
  RANKRUN_TRY(check_programs(parsing));
  if (request.diagnosis.silence_only_warns && !request.diagnosis.silence_limit)
    return fail("--silence-warn needs --silence-limit");
  return request;
}

std::string option_lines(std::span<const Option> options, size_t width) {
  std::string text;
  for (const Option& option : options) {
    if (option.help.empty()) continue;
    auto spellings = words(option.names);
    spellings.resize(std::min<size_t>(spellings.size(), 2));
    text += format("  {:<{}}{}\n", format("{} {} ", join(spellings, ", "), option.value), width, option.help);
  }
  return text;
}

std::string information_text(const Request& request) {
  if (request.action == Request::Action::kVersion) return version_text(request.installation.launcher);
  if (!request.help_topic.empty()) return request.help_topic;
  return help_text(request.dialect.empty() ? kOwnDialect : *find_dialect(request.dialect));
}

}  // namespace rankrun::cli
