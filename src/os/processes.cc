#include "os/processes.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <set>
#include <span>
#include <string>

#include "base/text.h"
#include "os/clock.h"
#include "os/files.h"

namespace rankrun::os {
namespace {

std::span<char> own_command_line;

bool kernel_lists_children() {
  static const bool lists = access_error("/proc/thread-self/children", R_OK) == 0;
  return lists;
}

std::vector<pid_t> listed_children(pid_t parent) {
  std::vector<pid_t> children;
  for (const std::string& thread : list_directory(format("/proc/{}/task", parent))) {
    const std::string listed = read_system_file(format("/proc/{}/task/{}/children", parent, thread));
    for (const std::string_view word : words(listed)) {
      if (const auto pid = parse_integer<pid_t>(word)) children.push_back(*pid);
    }
  }
  return children;
}

// The slow way, which reads every process of the host.
std::map<pid_t, std::vector<pid_t>> children_by_parent() {
  std::map<pid_t, std::vector<pid_t>> children;
  for (const std::string& name : list_directory("/proc")) {
    const auto pid = parse_integer<pid_t>(name);
    if (const auto status = pid ? process_status(*pid) : std::nullopt)
      children[status->parent].push_back(*pid);
  }
  return children;
}

}  // namespace

std::optional<ProcessStatus> process_status(pid_t pid) {
  constexpr uint64_t kExitingFlag = 0x4;  // the kernel's PF_EXITING
  // "pid (name) state parent ...", where the name may hold anything. proc(5) numbers the fields from 1.
  const std::string text = read_system_file(format("/proc/{}/stat", pid));
  const size_t name_start = text.find('(') + 1;
  const size_t name_end = text.rfind(')');
  const auto fields = words(std::string_view(text).substr(name_end + 1));
  if (name_end == std::string::npos || fields.size() < 22) return std::nullopt;
  const auto field = [&](size_t number) { return parse_integer<uint64_t>(fields[number - 3]).value_or(0); };
  const uint64_t ticks = field(14) + field(15) + field(16) + field(17);
  const auto ticks_per_second = static_cast<uint64_t>(sysconf(_SC_CLK_TCK));
  const uint64_t resident_bytes = field(24) * static_cast<uint64_t>(getpagesize());
  return ProcessStatus{.name = text.substr(name_start, name_end - name_start),
                       .state = fields[0][0],
                       .parent = static_cast<pid_t>(field(4)),
                       .is_exiting = (field(9) & kExitingFlag) != 0,
                       .cpu_time = Duration(ticks * 1000 / ticks_per_second),
                       .resident_kib = resident_bytes >> 10,
                       .group = static_cast<pid_t>(field(5)),
                       .wait_status = fields.size() >= 50 ? static_cast<int>(field(52)) : 0};
}

std::vector<pid_t> children_of(pid_t parent) {
  return kernel_lists_children() ? listed_children(parent) : children_by_parent()[parent];
}

std::vector<pid_t> threads_of(pid_t pid) {
  std::vector<pid_t> threads{pid};
  for (const std::string& name : list_directory(format("/proc/{}/task", pid))) {
    const pid_t thread = parse_integer<pid_t>(name).value_or(pid);
    if (thread != pid) threads.push_back(thread);
  }
  return threads;
}

void wait_for_stop(pid_t pid, Instant sent_at) {
  constexpr useconds_t kPause = 200;
  constexpr Duration kLongestRun = std::chrono::seconds(2);
  constexpr Duration kLongestSleep{100};  // one that waits for a stalled file system may never stop
  // A fork sleeps on the kernel's locks. A vfork also sleeps until its child, which may be stopped, has gone
  // on.
  const auto may_be_forking = [](pid_t thread) {
    const std::string call = read_system_file(format("/proc/{}/syscall", thread));
    const std::string clone = format("{} ", SYS_clone);
    return call.starts_with("running") ||
           (call.starts_with(clone) && (std::strtoull(&call[clone.size()], nullptr, 16) & CLONE_VFORK) == 0);
  };
  const auto is_at_work = [&](pid_t thread) {
    const auto status = process_status(thread);
    if (!status || status->is_exiting) return false;
    return status->state == 'R' ||
           (status->state == 'D' && (now() - sent_at < kLongestSleep || may_be_forking(thread)));
  };
  while (now() - sent_at < kLongestRun && std::ranges::any_of(threads_of(pid), is_at_work)) usleep(kPause);
}

std::vector<pid_t> descendants_of(pid_t ancestor) {
  // Enough for any real chain of deaths, and a bound for a job that never stops forking.
  constexpr int kMaxWalks = 8;
  std::map<pid_t, std::vector<pid_t>> scanned;
  if (!kernel_lists_children()) scanned = children_by_parent();
  std::vector<pid_t> found;
  std::set<pid_t> seen;
  const auto add_children = [&](pid_t parent) {
    for (const pid_t child : kernel_lists_children() ? listed_children(parent) : scanned[parent]) {
      const bool is_new = seen.insert(child).second;
      if (is_new) found.push_back(child);
    }
  };
  // A process whose parent exits during the walk can fall to the ancestor, which has been read by then.
  size_t next = 0;
  for (int walk = 0; walk < kMaxWalks; ++walk) {
    add_children(ancestor);
    if (next == found.size()) break;
    for (; next < found.size(); ++next) add_children(found[next]);
  }
  return found;
}

Reaped reap_any_child(bool tells_stops) {
  const auto in_ms = [](timeval time) { return Duration(time.tv_sec * 1000 + time.tv_usec / 1000); };
  int status = 0;
  rusage usage{};
  const pid_t pid = wait4(-1, &status, WNOHANG | (tells_stops ? WUNTRACED : 0), &usage);
  return {pid, status, static_cast<uint64_t>(usage.ru_maxrss), in_ms(usage.ru_utime) + in_ms(usage.ru_stime)};
}

bool reap_killed(pid_t pid) {
  constexpr int kMaxLooks = 1000;
  for (int looks = 0; looks < kMaxLooks; ++looks) {
    if (waitpid(pid, nullptr, WNOHANG) != 0) return true;
    usleep(1000);
  }
  return false;
}

void adopt_orphans() { prctl(PR_SET_CHILD_SUBREAPER, 1); }

void note_own_arguments(int count, char** arguments) {
  // They lie end to end.
  if (count > 0) own_command_line = {arguments[0], arguments[count - 1] + std::strlen(arguments[count - 1])};
}

void rename_process(std::string_view name, std::string_view argument) {
  prctl(PR_SET_NAME, std::string(name).c_str());
  std::ranges::fill(own_command_line, '\0');
  (std::string(name) + '\0').append(argument).copy(own_command_line.data(), own_command_line.size());
}

uint64_t out_of_memory_kills() {
  constexpr std::string_view kCounter = "\noom_kill ";
  const std::string counters = read_system_file("/proc/vmstat");
  const size_t found = counters.find(kCounter);
  if (found == std::string::npos) return 0;
  const size_t start = found + kCounter.size();
  return parse_integer<uint64_t>(counters.substr(start, counters.find('\n', start) - start)).value_or(0);
}

}  // namespace rankrun::os
