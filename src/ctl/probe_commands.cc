// rankctl diff and rankctl probe. ctl/probe.h tells how a probe is taken.
#include <unistd.h>

#include <algorithm>

#include "base/shell_words.h"
#include "ctl/interruption.h"
#include "ctl/probe_difference.h"
#include "ctl/words.h"
#include "os/fd.h"
#include "os/files.h"
#include "os/host.h"
#include "os/spawn.h"
#include "os/terminal.h"
#include "starters/real_commands.h"

namespace rankrun::ctl {
namespace {

constexpr std::string_view kAsRank = "--as-rank";
constexpr Duration kLaunchPatience = std::chrono::minutes(5);  // srun may have to queue

// Prints this rank's record: twice, and slowly, since a launcher that mixes lines mostly does so in bursts.
Result<int> print_own_record() {
  const auto lines = record_lines(to_hex(os::random_bytes(6)), rank_probe_json(probe_this_process()).text());
  for (int round = 0; round < 2; ++round) {
    for (const std::string& line : lines) {
      RANKRUN_TRY(show(line));
      usleep(1000);
    }
  }
  _exit(0);  // libpmix's threads may still be running
}

// Whether a word before the launcher's name is "NAME=value", as a shell would take it.
bool is_assignment(std::string_view word) {
  const size_t equals = word.find('=');
  return equals != std::string_view::npos && equals < word.find('/');
}

// Says so where a launcher's name does not mean what the user may take it to mean.
void tell_which_launcher(const std::string& name, const std::string& path) {
  if (base_name(name) == "rankrun" || name.find('/') != std::string::npos) return;
  const auto usual = os::search_path(name, os::own_environment().get("PATH"));
  if (starters::is_rankrun(path)) {
    os::write_all(STDERR_FILENO,
                  render({format("{} is rankrun itself here: {}", printable(name), printable(path))}));
  } else if (usual && starters::is_rankrun(*usual)) {
    os::write_all(STDERR_FILENO,
                  render({format("running {}, and not rankrun's {}", printable(path), printable(name)),
                          format("To probe rankrun's, name it by its path: {}", printable(*usual))}));
  }
}

// Runs rankctl as the ranks of `launcher`, and gives what they printed.
Result<std::string> output_under(std::vector<std::string> launcher) {
  os::Command command{.environment = os::own_environment()};
  // In PATH itself, because the launcher may follow salloc or env, and mpirun runs srun.
  if (const auto path = command.environment.get("PATH"))
    command.environment.set("PATH", starters::with_real_launchers_first(*path));
  while (!launcher.empty() && is_assignment(launcher[0])) {
    const std::string_view name = Environment::name_of(launcher[0]);
    command.environment.set(name, launcher[0].substr(name.size() + 1));
    launcher.erase(launcher.begin());
  }
  if (launcher.empty()) return fail("no launcher is named");
  const auto path = launcher[0].find('/') != std::string::npos
                        ? launcher[0]
                        : os::search_path(launcher[0], command.environment.get("PATH"));
  if (!path) return fail(format("{} is neither a command in PATH nor a saved probe", in_quotes(launcher[0])));
  tell_which_launcher(launcher[0], *path);
  command.path = *path;
  command.arguments = std::move(launcher);
  RANKRUN_ASSIGN(command.arguments.emplace_back(), os::own_executable());
  command.arguments.insert(command.arguments.end(), {"probe", std::string(kAsRank)});
  RANKRUN_ASSIGN(os::Captured captured,
                 os::run_and_capture(std::move(command), kLaunchPatience, kMaxProbeSize));
  if (captured.wait_status == 0) return std::move(captured.output);
  constexpr size_t kErrorsShown = 1500;
  return fail(captured.timed_out ? "it did not finish within " + seconds_text(kLaunchPatience)
                                 : "it " + os::wait_status_text(captured.wait_status),
              std::string(trim(captured.errors).substr(0, kErrorsShown)));
}

Result<Probe> run_under(const std::vector<std::string>& launcher) {
  // A scheduler may queue it, and the launcher's own messages are held back.
  if (os::is_terminal(STDERR_FILENO))
    os::write_all(STDERR_FILENO, render({"running the probe under " + without_secrets(launcher)}));
  RANKRUN_ASSIGN(const std::string output, output_under(launcher));
  RANKRUN_ASSIGN(const auto records, records_in(output));
  if (records.empty())
    return fail("no rank answered",
                "The launcher must run the command that is added to it, and pass on its output.");
  Probe probe{without_secrets(launcher)};
  for (const std::string& record : records) {
    RANKRUN_ASSIGN(probe.ranks.emplace_back(), Json::parse(record).and_then(rank_probe_from));
  }
  std::ranges::sort(probe.ranks, [](const RankProbe& a, const RankProbe& b) {
    return std::tie(a.rank, a.facts) < std::tie(b.rank, b.facts);
  });
  return probe;
}

// `source` is a saved probe's file, or a launcher's command line.
Result<Probe> obtain_probe(const std::string& source) {
  const auto status = os::file_status(source);
  // A command may end in ".json" too, as in "rankrun --report r.json", and a launcher is itself a file.
  const bool names_json_file = words(source).size() == 1 || status;
  const bool is_plain_data = status && !S_ISDIR(status->st_mode) && (status->st_mode & S_IXUSR) == 0;
  const bool is_saved = source.ends_with(".json") ? names_json_file : is_plain_data;
  RANKRUN_ASSIGN(const auto launcher, is_saved ? Arguments{source} : split_command(source));
  auto probe = is_saved ? os::read_file(source, kMaxProbeSize).and_then(Json::parse).and_then(probe_from)
                        : run_under(launcher);
  // The status is ours, even where the launcher was not found.
  if (!probe)
    return fail(format("{}: {}", without_secrets(launcher), probe.error().message), probe.error().advice);
  return probe;
}

}  // namespace

Result<int> run_probe(const Arguments& arguments) {
  if (arguments.size() == 1 && arguments[0] == kAsRank) return print_own_record();
  RANKRUN_ASSIGN(const Words given, Words::parse(arguments, kProbeOptions));
  if (given.operands().size() != 1)
    return fail("rankctl probe needs one launcher, in quotes",
                "Try: rankctl probe 'srun -n2' --output srun.json");
  pass_on_interruptions();
  RANKRUN_ASSIGN(const Probe probe, obtain_probe(given.operands()[0]));
  const std::string text = probe_json(probe).text();
  if (!given.has("--output")) return show(text);
  RANKRUN_TRY(os::replace_file(*given.value("--output"), text));
  return 0;
}

Result<int> run_diff(const Arguments& arguments) {
  RANKRUN_ASSIGN(const Words given, Words::parse(arguments, kDiffOptions));
  if (given.operands().size() != 2)
    return fail("rankctl diff needs two launchers or saved probes",
                "Try: rankctl diff 'srun -n2' 'mpirun -n 2'");
  pass_on_interruptions();
  RANKRUN_ASSIGN(const Probe first, obtain_probe(given.operands()[0]));
  RANKRUN_ASSIGN(const Probe second, obtain_probe(given.operands()[1]));
  const auto differences = compare_probes(first, second, given.has("--all"));
  return show(given.has("--json") ? differences_json(first, second, differences).text()
                                  : differences_text(first, second, differences),
              differences.empty() ? 0 : 1);
}

}  // namespace rankrun::ctl
