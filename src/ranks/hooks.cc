#include "ranks/hooks.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "os/files.h"
#include "os/loop.h"
#include "os/processes.h"
#include "policy/prolog_output.h"
#include "policy/rule_reader.h"

namespace rankrun::ranks {
namespace {

using Moment = plan::Hook::Moment;

constexpr size_t kMaxHooksAtOnce = 32;
constexpr off_t kMaxHookOutput = off_t{1} << 20;
constexpr size_t kMaxHookText = 2000;  // of its stderr in a message, and of what it prints for a rank
constexpr Duration kHookCheckInterval{20};

bool is_prolog(Moment moment) { return moment == Moment::kNodeProlog || moment == Moment::kRankProlog; }
bool is_for_node(Moment moment) { return moment == Moment::kNodeProlog || moment == Moment::kNodeEpilog; }

std::string hook_title(const plan::Hook& hook) {
  return format("the {} {} ({})", policy::hook_key(hook.moment), in_quotes(hook.arguments[0]), hook.origin);
}

std::vector<const plan::Hook*> hooks_of(const RankCommands& commands, Rank rank) {
  std::vector<const plan::Hook*> hooks;
  for (const policy::RuleEffects* effects :
       {&commands.policy().effects_of(rank), &commands.policy().agent_effects()}) {
    for (const plan::Hook& hook : effects->hooks) hooks.push_back(&hook);
  }
  return hooks;
}

// A file in memory: unlike a pipe it needs no reader, and a background child may keep it open.
Result<os::Fd> make_capture() {
  os::Fd file(memfd_create("hook", MFD_CLOEXEC));
  if (!file) return os::system_failure("make a file for its output");
  return file;
}

off_t capture_size(const os::Fd& file) {
  const auto status = os::file_status(file.get());
  return status ? status->st_size : 0;
}

std::string captured_text(const os::Fd& file) {
  std::string text(static_cast<size_t>(std::min(capture_size(file), kMaxHookOutput)), '\0');
  text.resize(static_cast<size_t>(std::max<ssize_t>(pread(file.get(), text.data(), text.size(), 0), 0)));
  return text;
}

std::string last_lines(std::string_view text) {
  std::vector<std::string> lines;
  for (const std::string_view line :
       split(trim(text.substr(text.size() - std::min(text.size(), kMaxHookText))), '\n'))
    lines.push_back(printable(line, kMaxHookText));
  return join(lines, "\n").substr(0, kMaxHookText);
}

}  // namespace

struct Hooks::Run {
  const plan::Hook* hook = nullptr;
  Rank rank = 0;
  pid_t pid = 0;  // while it runs
  Instant deadline{};
  os::Fd output_file, errors_file;
  std::string output, errors;
  std::string problem;  // "exited with status 3"

  Error failure() const { return {format("{} {}", hook_title(*hook), problem), last_lines(errors)}; }

  // Returns whether it has ended.
  bool settle(bool abandon) {
    int status = 0;
    const bool exited = waitpid(pid, &status, WNOHANG) == pid;
    if (std::max(capture_size(output_file), capture_size(errors_file)) > kMaxHookOutput) {
      problem = format("printed more than {} KiB", kMaxHookOutput >> 10);
    } else if (exited) {
      if (status != 0) problem = os::wait_status_text(status);
    } else if (os::now() >= deadline) {
      problem = format("ran past its time limit of {}", seconds_text(Duration(hook->timeout_ms)));
    } else if (!abandon) {
      return false;
    }
    if (!exited && kill(-pid, SIGKILL) == 0) os::reap_killed(pid);
    pid = 0;
    output = captured_text(std::exchange(output_file, {}));
    errors = captured_text(std::exchange(errors_file, {}));
    return true;
  }
};

Result<> check_hooks(const RankCommands& commands) {
  if (!commands.policy().has_hooks()) return {};
  for (const Rank rank : commands.ranks().ids()) {
    for (const plan::Hook* hook : hooks_of(commands, rank)) {
      if (const int error = os::access_error(hook->arguments[0], X_OK); error != 0) {
        return fail(
            format("{} cannot be run: {}", hook_title(*hook), os::error_text(error)),
            R"(It must be executable on every host. Give arguments as a list: ["program", "argument"].)");
      }
    }
  }
  return {};
}

// Each round has the next program of every rank, or one of the node's.
std::vector<std::vector<Hooks::Run>> Hooks::rounds(Moment moment) const {
  std::vector<std::vector<Run>> all;
  if (!commands_.policy().has_hooks() || scope_ == (is_for_node(moment) ? Scope::kRanks : Scope::kNode))
    return all;
  for (const Rank rank : commands_.ranks().ids()) {
    size_t next = 0;
    for (const plan::Hook* hook : hooks_of(commands_, rank)) {
      if (hook->moment != moment) continue;
      const auto is_this = [&](const std::vector<Run>& round) {
        return round[0].hook->origin == hook->origin && round[0].hook->arguments == hook->arguments;
      };
      if (is_for_node(moment) && std::ranges::any_of(all, is_this)) continue;
      if (is_for_node(moment)) next = all.size();
      if (next == all.size()) all.emplace_back();
      all[next++].push_back({hook, rank});
    }
  }
  return all;
}

Result<> Hooks::start(Run& run) const {
  const Moment moment = run.hook->moment;
  RANKRUN_ASSIGN(os::Command like_rank, commands_.command_for(run.rank, exports(run.rank)));
  os::Command command{run.hook->arguments[0], run.hook->arguments, std::move(like_rank.environment),
                      like_rank.directory};
  command.umask = like_rank.umask;
  command.environment.unset("RANKRUN_EXIT_STATUS");
  if (!is_prolog(moment) && statuses_.contains(run.rank)) {
    command.environment.set("RANKRUN_EXIT_STATUS",
                            std::to_string(is_for_node(moment) ? first_failure_ : statuses_.at(run.rank)));
  }
  RANKRUN_ASSIGN(const os::Fd nothing, os::open_file("/dev/null", O_RDONLY));
  RANKRUN_ASSIGN(run.output_file, make_capture());
  RANKRUN_ASSIGN(run.errors_file, make_capture());
  command.standard = {nothing.get(), run.output_file.get(), run.errors_file.get()};
  RANKRUN_ASSIGN(run.pid, os::spawn(command));
  run.deadline = os::now() + Duration(run.hook->timeout_ms);
  return {};
}

void Hooks::run_together(std::vector<Run>& runs) {
  const bool may_abandon = is_prolog(runs.front().hook->moment);
  bool abandon = false;
  for (size_t next = 0, running = 0; running > 0 || (next < runs.size() && !abandon);) {
    for (; next < runs.size() && running < kMaxHooksAtOnce && !abandon; ++next) {
      if (const auto started = start(runs[next])) {
        ++running;
      } else {
        runs[next].problem = "did not start: " + started.error().message;
      }
    }
    if (running > 0 && !abandon) interrupted_ |= !wait_(kHookCheckInterval);
    for (Run& run : runs) {
      abandon |= may_abandon && (interrupted_ || !run.problem.empty());
      if (run.pid != 0 && run.settle(abandon)) --running;
    }
  }
}

Result<> Hooks::follow_prolog(const Run& run) {
  if (!run.problem.empty()) return fail(run.failure());
  auto& changes = is_for_node(run.hook->moment) ? node_exports_ : rank_exports_[run.rank];
  const policy::PrologOutput output = policy::read_prolog_output(run.output);
  changes.insert(changes.end(), output.changes.begin(), output.changes.end());
  if (!output.printed.empty()) printed_[run.rank] += output.printed;
  return {};
}

std::optional<Hooks::Failure> Hooks::run_prologs() {
  for (const Moment moment : {Moment::kNodeProlog, Moment::kRankProlog}) {
    for (std::vector<Run>& round : rounds(moment)) {
      run_together(round);
      if (interrupted_) return std::nullopt;
      for (const Run& run : round) {
        if (auto followed = follow_prolog(run); !followed)
          return Failure{run.rank, std::move(followed.error())};
      }
    }
  }
  return std::nullopt;
}

std::vector<plan::Change> Hooks::exports(Rank rank) const {
  std::vector<plan::Change> changes = node_exports_;
  if (const auto own = rank_exports_.find(rank); own != rank_exports_.end())
    changes.insert(changes.end(), own->second.begin(), own->second.end());
  return changes;
}

std::string Hooks::printed(Rank rank) const {
  const auto text = printed_.find(rank);
  if (text == printed_.end()) return {};
  return text->second.size() <= kMaxHookText ? text->second : text->second.substr(0, kMaxHookText) + "...\n";
}

void Hooks::note_exit(Rank rank, int wait_status) {
  if (!commands_.policy().has_hooks()) return;
  statuses_[rank] = os::exit_status_of(wait_status);
  if (first_failure_ == 0) first_failure_ = statuses_[rank];
}

std::string Hooks::run_epilogs() {
  std::string report;
  for (const Moment moment : {Moment::kRankEpilog, Moment::kNodeEpilog}) {
    for (std::vector<Run>& round : rounds(moment)) {
      run_together(round);
      for (const Run& run : round) {
        report += run.output.substr(0, kMaxHookText);
        report += run.problem.empty() ? run.errors.substr(0, kMaxHookText)
                                      : render(located("warning", run.failure()));
      }
    }
  }
  return report;
}

}  // namespace rankrun::ranks
