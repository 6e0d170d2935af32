#include "ranks/job_processes.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/format.h"
#include "os/clock.h"
#include "os/files.h"
#include "ranks/rank_processes.h"

namespace rankrun::ranks {
namespace {

using job::Role;
using CasualtyKind = wire::Casualty::Kind;

// Between SIGTERM and SIGKILL for a leftover, which has had its grace already.
constexpr Duration kLastMoment{500};
// A process that has only just been forked may be about to become a filter.
constexpr Duration kLeastGrace{200};
// A daemon that was started as "echo password | daemon &" looks like a filter, except that it has read all
// its input and does next to nothing. A real filter that waits for a network may be as quiet, but not for
// long.
constexpr Duration kLongestIdleFilter = std::chrono::seconds(20);
constexpr Duration kCpuTimeOfBusyFilter{1000};
constexpr uint64_t kWritesOfBusyFilter = uint64_t{64} << 10;
// Shell scripts reach no further.
constexpr int kHighestInputFd = 9;

// The shell of ">(filter)", when only just forked, does not yet have the pipe as its stdin.
std::vector<os::PipeEnd> inputs_of(pid_t pid, const std::set<os::PipeId>& rank_outputs = {}) {
  std::vector<os::PipeEnd> inputs;
  for (int fd = 0; fd <= kHighestInputFd; ++fd) {
    const auto end = os::pipe_end(pid, fd);
    if (end && !end->writes && (fd == STDIN_FILENO || end->is_named || rank_outputs.contains(end->pipe)))
      inputs.push_back(*end);
  }
  return inputs;
}

// As after "bash <<EOF &" or "python3 - <<EOF &".
bool reads_script_from_input(const job::ProcessFacts& process) {
  constexpr auto kInterpreters =
      std::to_array<std::string_view>({"sh", "bash", "dash", "zsh", "ksh", "python*", "perl"});
  if (!matches_any(kInterpreters, process.name)) return false;
  const std::string command = os::read_system_file(format("/proc/{}/cmdline", process.pid));
  const auto arguments = split(command, '\0');
  for (const std::string_view argument : std::span(arguments).subspan(1)) {
    if (argument == "-" || argument == "-s") return true;
    if (!argument.empty() && !argument.starts_with('-')) return false;  // a script's name, or its text
  }
  return true;
}

// With those of the children that it has waited for.
uint64_t bytes_written_by(pid_t pid) {
  const std::string counters = os::read_system_file(format("/proc/{}/io", pid));
  const auto fields = words(counters);  // rchar: N wchar: N ...
  return fields.size() > 3 ? parse_integer<uint64_t>(fields[3]).value_or(0) : 0;
}

bool has_unread_input(pid_t pid) {
  return std::ranges::any_of(inputs_of(pid), [pid](const os::PipeEnd& input) {
    const auto pipe = os::reopen_pipe(pid, input.fd);
    return pipe && os::unread_bytes(pipe->get()) > 0;
  });
}

}  // namespace

void JobProcesses::note_job_input(int fd) {
  if (const auto end = os::pipe_end(getpid(), fd)) job_inputs_.insert(end->pipe);
}

void JobProcesses::add_pipes(std::vector<job::ProcessFacts>& facts) const {
  std::set<os::PipeId> rank_outputs;
  for (const job::ProcessFacts& process : facts) {
    if (process.name != "bash" || !ranks_.contains(process.parent)) continue;
    for (const os::PipeEnd& end : os::pipe_ends(process.parent)) {
      if (end.writes) rank_outputs.insert(end.pipe);
    }
  }
  const auto add_inputs = [&](job::ProcessFacts& process) {
    for (const os::PipeEnd& input :
         inputs_of(process.pid, process.is_rank ? std::set<os::PipeId>() : rank_outputs)) {
      if (!job_inputs_.contains(input.pipe)) process.inputs.push_back(input.pipe);
    }
  };
  bool may_have_filters = false;
  for (job::ProcessFacts& process : facts) {
    if (process.is_rank) continue;
    add_inputs(process);
    may_have_filters |= !process.inputs.empty();
    if (!process.inputs.empty() || process.parent == getpid())
      process.has_mpi = mapped_mpi_library(process.pid).has_value();
  }
  if (!may_have_filters) return;
  std::set<os::PipeId> scripts;
  for (const job::ProcessFacts& process : facts) {
    const auto input = process.inputs.empty() ? std::nullopt : os::pipe_end(process.pid, STDIN_FILENO);
    if (input && reads_script_from_input(process)) scripts.insert(input->pipe);
  }
  for (job::ProcessFacts& process : facts) {
    std::erase_if(process.inputs, [&](const os::PipeId& pipe) { return scripts.contains(pipe); });
    if (process.is_rank) add_inputs(process);
    for (const os::PipeEnd& end : os::pipe_ends(process.pid)) {
      auto& pipes = end.writes ? process.writes : process.reads;
      pipes.push_back(end.pipe);
    }
  }
}

void JobProcesses::look() {
  processes_.clear();
  std::vector<job::ProcessFacts> facts;
  for (const pid_t pid : os::descendants_of(getpid())) {
    const auto status = os::process_status(pid);
    if (!status) continue;
    processes_.push_back({pid, *status});
    facts.push_back({pid, status->parent, status->name, ranks_.contains(pid)});
  }
  add_pipes(facts);
  const job::Roles roles = job::assign_roles(facts, settled_);
  std::erase_if(settled_, [&](const auto& entry) { return !roles.contains(entry.first); });
  for (Process& process : processes_) {
    process.role = roles.at(process.pid);
    if (process.role == Role::kFilter) {
      settled_[process.pid] = Role::kFilter;  // it may close its input long before it has written everything
    } else if (keeps_strays_) {
      // What a rank leaves is spared, but not the program under a wrapper that the job's end has killed.
      const pid_t group = process.status.group;
      const bool is_work =
          ranks_.contains(process.pid) || ranks_.contains(group) || signalled_groups_.contains(group);
      process.role = is_work ? Role::kWork : Role::kLeftover;
    } else if (ranks_.empty() && !is_terminating_ && !is_killing_) {
      process.role = Role::kLeftover;
    }
  }
}

// Each process once. A signal to a group cannot miss a child that is being forked, so it is used where it can
// be. Returns whether any process was within reach.
bool JobProcesses::send(int number, const Choice& is_chosen) {
  std::set<pid_t> whole_groups;
  for (const auto& [pid, rank] : ranks_) whole_groups.insert(pid);
  for (const Process& process : processes_) {
    if (!is_chosen(process)) whole_groups.erase(process.status.group);
  }
  bool reached_any = false;
  for (const pid_t group : whole_groups) reached_any |= ::kill(-group, number) == 0;
  for (const Process& process : processes_) {
    if (is_chosen(process) && !whole_groups.contains(process.status.group))
      reached_any |= ::kill(process.pid, number) == 0 || errno != EPERM;
  }
  return reached_any;
}

void JobProcesses::report(const Process& process, CasualtyKind kind) {
  if (process.status.is_exiting || reported_.contains(process.pid)) return;
  reported_.insert(process.pid);
  const auto rank = ranks_.find(process.pid);
  on_casualty_(
      {kind, process.status.name, rank == ranks_.end() ? std::nullopt : std::optional(rank->second)});
}

void JobProcesses::signal_all(int number) {
  if (number == SIGSTOP) stopped_at_ = os::now();
  if (number == SIGCONT && stopped_at_) wait_for_stop(*std::exchange(stopped_at_, {}));
  look();
  send(number, [this](const Process& process) { return !keeps_strays_ || process.role != Role::kLeftover; });
}

void JobProcesses::signal_groups(int number) const {
  for (const auto& [pid, rank] : ranks_) ::kill(-pid, number);
}

// Linux gives a child that is being forked its group's SIGSTOP, but not a SIGCONT that comes before the fork
// is complete. That child would stay stopped for ever.
void JobProcesses::wait_for_stop(Instant sent_at) const {
  for (const pid_t pid : os::descendants_of(getpid())) {
    if (ranks_.contains(getpgid(pid))) os::wait_for_stop(pid, sent_at);
  }
}

void JobProcesses::freeze_groups() const {
  signal_groups(SIGSTOP);
  wait_for_stop(os::now());
}

void JobProcesses::terminate(bool spares_strays, bool was_sent) {
  const bool is_first = !is_terminating_;
  is_terminating_ = true;
  spares_strays_ &= spares_strays;
  // Otherwise a rank could start a filter after the look, and the signal to its group would end that too.
  const bool is_frozen = is_first && spares_strays_ && !was_sent;
  if (is_frozen) freeze_groups();
  look();
  for (const auto& [pid, rank] : ranks_) signalled_groups_.insert(pid);
  // While anything may still write, its filter must be there to pass that on.
  const bool has_writers =
      std::ranges::any_of(processes_, [](const Process& process) { return process.role != Role::kFilter; });
  const auto is_chosen = [&](const Process& process) {
    if (process.role == Role::kWork) return is_first;
    return !spares_strays_ && !keeps_strays_ && (process.role == Role::kLeftover || !has_writers);
  };
  if (!was_sent) send(SIGTERM, is_chosen);
  for (const Process& process : processes_) {
    if (!is_chosen(process)) continue;
    if (process.role != Role::kWork && !was_sent)
      report(process, process.role == Role::kFilter ? CasualtyKind::kFilter : CasualtyKind::kLeftover);
    if (process.role != Role::kFilter) settled_[process.pid] = Role::kWork;
  }
  if (is_frozen) signal_groups(SIGCONT);
  // One that is stopped could neither act on the signal nor finish its reading.
  send(SIGCONT, [](const Process& process) { return process.status.is_stopped(); });
}

bool JobProcesses::is_due_for_kill(const Process& process) const {
  if (process.role == Role::kWork) return is_killing_;
  if (keeps_strays_) return false;
  if (is_killing_ && !spares_strays_) return true;
  return process.role == Role::kLeftover && leftovers_terminated_at_ &&
         os::now() - *leftovers_terminated_at_ >= kLastMoment;
}

bool JobProcesses::kill_those_due() {
  const bool reached_any = send(SIGKILL, [this](const Process& process) { return is_due_for_kill(process); });
  for (const Process& process : processes_) {
    if (!is_due_for_kill(process)) continue;
    if (process.role != Role::kFilter) settled_[process.pid] = process.role;
    if (process.role == Role::kWork && is_terminating_) report(process, CasualtyKind::kUnfinished);
    if (process.role != Role::kWork)
      report(process, process.role == Role::kFilter ? CasualtyKind::kFilter : CasualtyKind::kLeftover);
  }
  return reached_any;
}

void JobProcesses::kill(bool spares_strays) {
  is_killing_ = true;
  spares_strays_ &= spares_strays;
  if (spares_strays_) freeze_groups();  // as in terminate()
  look();
  for (const auto& [pid, rank] : ranks_) signalled_groups_.insert(pid);
  kill_those_due();

  send(SIGCONT, [this](const Process& process) { return !is_due_for_kill(process); });
}

void JobProcesses::begin_wait() {
  waiting_since_ = filters_active_at_ = os::now();
  leftovers_terminated_at_.reset();
}

// Filters that have read everything, and then stay all but idle, become leftovers.
void JobProcesses::watch_filters() {
  Activity total;
  bool has_filters = false;
  bool has_input = false;
  for (const Process& process : processes_) {
    if (process.role != Role::kFilter) continue;
    total.cpu_time += process.status.cpu_time;
    total.written += bytes_written_by(process.pid);
    has_filters = true;
    has_input = has_input || has_unread_input(process.pid);
  }
  // The totals fall when a filter ends, which is progress too.
  const bool has_computed = std::chrono::abs(total.cpu_time - activity_.cpu_time) >= kCpuTimeOfBusyFilter;
  const bool has_written = total.written >= activity_.written + kWritesOfBusyFilter;
  if (!has_filters || has_input || has_computed || has_written) {
    filters_active_at_ = os::now();
    activity_ = total;
  }
  if (os::now() - filters_active_at_ < std::max(kLongestIdleFilter, grace_)) return;
  for (Process& process : processes_) {
    if (process.role == Role::kFilter) settled_[process.pid] = process.role = Role::kLeftover;
  }
  leftovers_terminated_at_.reset();
}

void JobProcesses::terminate_leftovers() {
  const auto is_leftover = [](const Process& process) { return process.role == Role::kLeftover; };
  if (keeps_strays_ || leftovers_terminated_at_ || std::ranges::none_of(processes_, is_leftover)) return;
  leftovers_terminated_at_ = os::now();
  send(SIGTERM, is_leftover);
  send(SIGCONT, is_leftover);
  for (const Process& process : processes_) {
    if (is_leftover(process)) report(process, CasualtyKind::kLeftover);
  }
}

// Under --keep-strays, a filter may be fed by a daemon that is kept, and so never end.
bool JobProcesses::is_left_running(const Process& process, bool is_overdue) const {
  if (!keeps_strays_ || process.role == Role::kWork) return false;
  const bool is_surely_leftover =
      process.role == Role::kLeftover && os::now() - waiting_since_ >= kLeastGrace;
  return is_surely_leftover || is_overdue || (is_killing_ && !spares_strays_);
}

JobProcesses::Verdict JobProcesses::review() {
  look();
  watch_filters();
  const bool is_overdue = os::now() - waiting_since_ >= std::max(grace_, kLeastGrace);
  if (is_overdue) terminate_leftovers();
  const bool are_any_dying = kill_those_due();

  Verdict verdict{.is_over = !are_any_dying};
  std::map<Role, std::set<std::string>> names;  // of those that are waited for
  for (const Process& process : processes_) {
    const bool is_left = is_left_running(process, is_overdue);
    if (is_left && process.role == Role::kFilter) report(process, CasualtyKind::kLeftRunning);
    if (is_left || is_due_for_kill(process)) continue;
    verdict.is_over = false;
    verdict.is_patient = true;
    names[process.role].insert(process.status.name);
  }
  if (names.empty() || names.contains(Role::kWork)) return verdict;
  verdict.strays.are_filters = names.contains(Role::kFilter);
  const std::set<std::string>& shown = names[verdict.strays.are_filters ? Role::kFilter : Role::kLeftover];
  verdict.strays.names.assign(shown.begin(), shown.end());
  return verdict;
}

}  // namespace rankrun::ranks
