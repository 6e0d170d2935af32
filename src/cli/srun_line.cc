#include "cli/srun_line.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "cli/options.h"

namespace rankrun::cli {
namespace srun_line {
namespace {

using Text = std::string_view;
using Use = SrunLine::Use;

// srun's own options, up to Slurm 26.05. These take a value, which may be the next word.
constexpr Text kLettersWithValue = "ABCDFGJLMNSTWbcdeimnopqrtwx";
constexpr Text kNamesWithValue =
    "accel-bind account acctg-freq bb bbf bcast-exclude begin chdir cluster cluster-constraint clusters "
    "comment constraint container container-id context core-spec cores-per-socket cpu-bind cpu-freq cpu_bind "
    "cpus-per-gpu cpus-per-task deadline delay-boot dependency distribution epilog error exclude export "
    "extra "
    "extra-node-info gid gpu-bind gpu-freq gpus gpus-per-node gpus-per-socket gpus-per-task gres gres-flags "
    "het-group hint ignore-signals input job-name jobid licenses mail-type mail-user mcs-label mem mem-bind "
    "mem-per-cpu mem-per-gpu mem-update mem_bind mincpus mpi msg-timeout network nodefile nodelist nodes "
    "ntasks ntasks-per-core ntasks-per-gpu ntasks-per-node ntasks-per-socket ntasks-per-tres open-mode "
    "output "
    "pack-group partition power prefer priority profile prolog qos relative reservation resources runtime "
    "segment signal slurmd-debug sockets-per-node switches task-epilog task-prolog tasks-per-node "
    "thread-spec threads threads-per-core time time-min tmp treewidth tres-bind tres-per-task uid wait wckey";
// These take none, or only in the same word.
constexpr Text kLettersWithOptionalValue = "IKk";
constexpr Text kOtherNames =
    "async bcast compress consolidate-segments contiguous debugger-test disable-status exact exclusive "
    "external-launcher help hold immediate interactive kill-on-bad-exit label multi-prog nice no-allocate "
    "no-kill oom-kill-step overcommit overlap oversubscribe parsable preserve-env propagate pty quiet "
    "quit-on-interrupt reboot resv-ports send-libs spread-job spread-segments stepmgr test-only unbuffered "
    "usage use-min-nodes verbose version wait-for-children whole x11";

// With these there is no task to serve, or the task may not be able to see rankrun.
constexpr Text kLettersForRealSrun = "MVZh";
constexpr auto kNamesForRealSrun =
    std::to_array<Text>({"async", "bcast", "cluster", "clusters", "container*", "debugger-test",
                         "environment", "external-launcher", "help", "interactive", "no-allocate", "pty",
                         "runtime", "test-only", "uid", "usage", "version"});
constexpr auto kVariablesForRealSrun =
    std::to_array<Text>({"SLURM_BCAST", "SLURM_CLUSTERS", "SLURM_CONTAINER", "SLURM_EXTERNAL_LAUNCHER",
                         "SRUN_CONTAINER*", "SRUN_RUNTIME", "PYXIS_CONTAINER_*", "*SPANK_OPTION_pyxis_*"});
// Another launcher's daemons, which wire up their own ranks.
constexpr auto kDaemons = std::to_array<Text>({"orted", "prted", "hydra_*proxy", "pmi_proxy"});

// Those of rankrun's options that do not need it to place the ranks, or to hold their streams.
constexpr auto kOwnOptionsOfSteps = std::to_array<Text>(
    {"--agent-path", "--env", "--env-all", "--fast-start", "--grace", "--iface", "--keep-going", "--policy",
     "--port-range", "--timeout", "--transport", "--transport-iface", "--unset"});

bool is_served_by_rankrun(Text plugin) {
  return plugin == "pmi2" || plugin == "openmpi" || plugin.starts_with("pmix");
}

struct KnownOption {
  Text name;
  bool takes_value = false;
};

// getopt lets a name be cut short. srun refuses one that is ambiguous, so any match will do.
std::optional<KnownOption> find_known(Text name) {
  std::optional<KnownOption> longer;
  for (const bool takes_value : {true, false}) {
    for (const Text known : words(takes_value ? kNamesWithValue : kOtherNames)) {
      if (known == name) return KnownOption{known, takes_value};
      if (!longer && known.starts_with(name)) longer = KnownOption{known, takes_value};
    }
  }
  return longer;
}

const Option* find_own(Text spelling) {
  for (const OptionGroup& group : native_options()) {
    for (const Option& option : group.options) {
      if (std::ranges::count(words(option.names), spelling) > 0) return &option;
    }
  }
  return nullptr;
}

class Reader {
 public:
  Reader(std::span<const std::string> arguments, const TakesNextWord& takes_next_word)
      : rest_(arguments), takes_next_word_(takes_next_word) {}

  SrunLine read(const Environment& caller) {
    read_component();
    while (!rest_.empty()) {
      take();  // the colon
      read_component();
    }
    if (caller.has("SLURM_SRUN_MULTI")) line_.components.front().is_multi_prog = true;
    // Slurm itself passes "none" on to a step's tasks, so there it is no wish of the user's.
    const std::optional<Text> inherited_mpi = caller.get("SLURM_MPI_TYPE");
    const bool is_slurms_own = inherited_mpi == "none" && caller.has("SLURM_STEP_ID");
    if (!mpi_ && inherited_mpi && !is_slurms_own) mpi_ = *inherited_mpi;
    line_.wants_wire_up = !mpi_ || is_served_by_rankrun(*mpi_);
    if (mpi_ && line_.wants_wire_up) line_.replaced_mpi = *mpi_;
    if (line_.use == Use::kStep && (needs_real_srun_ || can_add_nothing(caller))) line_.use = Use::kUnchanged;
    return std::move(line_);
  }

 private:
  std::string take() {
    std::string word = rest_.front();
    rest_ = rest_.subspan(1);
    return word;
  }
  std::optional<std::string> take_any() { return rest_.empty() ? std::nullopt : std::optional(take()); }
  SrunLine::Component& component() { return line_.components.back(); }

  void read_component() {
    line_.components.emplace_back();
    while (!rest_.empty() && rest_.front().size() > 1 && rest_.front().starts_with('-')) {
      const std::string word = take();
      if (word == "--") break;
      if (word.starts_with("--")) {
        read_long_option(word);
      } else {
        read_letters(word);
      }
    }
    while (!rest_.empty() && rest_.front() != ":") component().command.push_back(take());
  }

  void read_letters(const std::string& word) {
    component().options.push_back(word);
    for (size_t i = 1; i < word.size(); ++i) {
      const auto is_among = [&](Text letters) { return letters.find(word[i]) != Text::npos; };
      needs_real_srun_ |= is_among(kLettersForRealSrun);
      component().has_job_name |= word[i] == 'J';
      if (is_among(kLettersWithValue) && i + 1 == word.size() && !rest_.empty())
        component().options.push_back(take());
      if (is_among(kLettersWithValue) || is_among(kLettersWithOptionalValue)) return;
    }
  }

  void read_long_option(const std::string& word) {
    const std::string spelling = word.substr(0, word.find('='));
    std::optional<std::string> value;
    if (spelling.size() < word.size()) value = word.substr(spelling.size() + 1);
    const std::optional<KnownOption> known = find_known(Text(spelling).substr(2));
    if (const Option* own = known ? nullptr : find_own(spelling)) {
      if (!value && !own->value.empty() && !own->value.starts_with('[')) value = take_any();
      if (!matches_any(kOwnOptionsOfSteps, spelling)) line_.use = Use::kOwnReading;
      line_.own_options.push_back({spelling, std::move(value)});
      return;
    }
    const Text name = known ? known->name : Text(spelling).substr(2);
    needs_real_srun_ |= matches_any(kNamesForRealSrun, name);
    component().has_job_name |= name == "job-name";
    component().is_multi_prog |= name == "multi-prog";
    component().options.push_back(word);
    if (!value && !rest_.empty() && (known ? known->takes_value : takes_next_word(word))) {
      value = take();
      component().options.push_back(*value);
    }
    if (name == "mpi") mpi_ = value;
  }

  // To ask costs a run of srun, so it is done only where the answer matters.
  bool takes_next_word(const std::string& option) const {
    return !needs_real_srun_ && !rest_.front().starts_with("--") && takes_next_word_(option);
  }

  bool can_add_nothing(const Environment& caller) const {
    const auto runs_daemon = [](const SrunLine::Component& each) {
      const bool is_own_agent = each.command.size() > 1 && each.command[1] == "--agent" &&
                                base_name(each.command[0]).starts_with("rank");
      return is_own_agent || (each.has_command() && matches_any(kDaemons, base_name(each.command[0])));
    };
    const auto is_telling = [](const std::string& entry) {
      return matches_any(kVariablesForRealSrun, Environment::name_of(entry));
    };
    return mpi_ == "list" || std::ranges::none_of(line_.components, &SrunLine::Component::has_command) ||
           std::ranges::any_of(line_.components, runs_daemon) ||
           std::ranges::any_of(caller.entries(), is_telling);
  }

  std::span<const std::string> rest_;
  const TakesNextWord& takes_next_word_;
  SrunLine line_;
  std::optional<std::string> mpi_;
  bool needs_real_srun_ = false;
};

// In a --multi-prog file, a backslash takes away the meaning of any character.
std::string escaped(Text word) {
  std::string text;
  for (const char c : word) {
    if (Text(" \t\\'%").find(c) != Text::npos) text += '\\';
    text += c;
  }
  return text;
}

}  // namespace
}  // namespace srun_line

std::optional<std::span<const std::string>> arguments_of_srun(std::string_view invoked_as,
                                                              std::span<const std::string> arguments) {
  constexpr std::string_view kOption = "--dialect=";
  std::string_view dialect = base_name(invoked_as);
  if (!arguments.empty() && arguments[0].starts_with(kOption)) {
    dialect = std::string_view(arguments[0]).substr(kOption.size());
    arguments = arguments.subspan(1);
  } else if (arguments.size() > 1 && arguments[0] == "--dialect") {
    dialect = arguments[1];
    arguments = arguments.subspan(2);
  }
  if (dialect != "srun" && dialect != "slurm") return std::nullopt;
  return arguments;
}

SrunLine read_srun_line(std::span<const std::string> arguments, const Environment& caller,
                        const TakesNextWord& takes_next_word) {
  return srun_line::Reader(arguments, takes_next_word).read(caller);
}

Result<SrunCall> call_with_prefix(const SrunLine& line, const std::vector<std::string>& prefix,
                                  const Environment& caller, const CopyConfiguration& copy) {
  const std::optional<std::string_view> job_name = caller.get("SLURM_JOB_NAME");
  // Outside a job, the name would be the new job's too.
  const bool may_name = !job_name || caller.has("SLURM_JOB_ID");
  SrunCall call;
  if (job_name && may_name && std::ranges::none_of(line.components, &SrunLine::Component::has_job_name))
    call.job_name = *job_name;
  std::vector<std::string>& words = call.arguments;
  for (const SrunLine::Component& component : line.components) {
    const bool is_first = &component == &line.components.front();
    if (!is_first) words.emplace_back(":");
    const std::vector<std::string>& command =
        component.has_command()
            ? component.command
            : std::ranges::find_if(line.components, &SrunLine::Component::has_command)->command;
    if (may_name && !component.has_job_name) words.push_back(format("--job-name={}", base_name(command[0])));
    words.insert(words.end(), component.options.begin(), component.options.end());
    if (is_first && !line.replaced_mpi.empty()) words.emplace_back("--mpi=none");  // the last one counts
    if (!component.has_command()) continue;
    if (component.is_multi_prog) {
      RANKRUN_ASSIGN(words.emplace_back(), copy(command[0]));
    } else {
      words.insert(words.end(), prefix.begin(), prefix.end());
      words.push_back(command[0]);
    }
    words.insert(words.end(), command.begin() + 1, command.end());
  }
  return call;
}

Result<std::string> with_prefix(std::string_view configuration, const std::vector<std::string>& prefix) {
  std::string inserted;
  for (const std::string& word : prefix) inserted += " " + srun_line::escaped(word);
  RANKRUN_ASSIGN(const auto lines, text_lines(configuration));
  std::string text;
  bool is_continued = false;
  for (const std::string_view line : lines) {
    // "RANKS PROGRAM ARGUMENT..."
    const size_t start = line.find_first_not_of(" \t");
    const size_t gap = start == std::string_view::npos ? start : line.find_first_of(" \t", start);
    const bool names_program = !is_continued && gap != std::string_view::npos && line[start] != '#' &&
                               !trim(line.substr(gap)).empty();
    text += names_program ? format("{}{}{}\n", line.substr(0, gap), inserted, line.substr(gap))
                          : format("{}\n", line);
    if (!line.empty()) is_continued = line.ends_with('\\');
  }
  return text;
}

}  // namespace rankrun::cli
