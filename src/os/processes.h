// Other processes, as /proc shows them, and this one's place among them. Each answer is of one moment: a
// process may have gone, or forked, by the time that it is used.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace rankrun::os {

struct ProcessStatus {
  std::string name;
  char state = '?';  // as ps shows it
  pid_t parent = 0;
  bool is_exiting = false;
  Duration cpu_time{};  // with that of the children it has waited for
  uint64_t resident_kib = 0;
  pid_t group = 0;
  int wait_status = 0;  // that it will have, once it is exiting

  // By a signal or by a tracer.
  bool is_stopped() const { return state == 'T' || state == 't'; }
};

// None if there is no such process.
std::optional<ProcessStatus> process_status(pid_t pid);
std::vector<pid_t> children_of(pid_t parent);
// The main one first.
std::vector<pid_t> threads_of(pid_t pid);
// Parents come before their children.
std::vector<pid_t> descendants_of(pid_t ancestor);
// After a SIGSTOP: returns once no thread of the process is at work in the kernel, or 2 s after `sent_at`.
void wait_for_stop(pid_t pid, Instant sent_at);

struct Reaped {
  pid_t pid = 0;  // 0 if no child has ended, and -1 if there is none
  int wait_status = 0;
  uint64_t peak_memory_kib = 0;
  Duration cpu_time{};
};

// Never blocks. With `tells_stops`, it may also give a child that has only stopped.
Reaped reap_any_child(bool tells_stops = false);
// Reaps a child that has been sent SIGKILL. After about a second it gives false, and leaves one that is stuck
// in the kernel.
bool reap_killed(pid_t pid);

// Orphans among this process's descendants become its children, so none can slip away.
void adopt_orphans();
// Called from main, so that rename_process() knows where the command line lies.
void note_own_arguments(int count, char** arguments);
// Changes what ps, pgrep and pkill see. The command line, if it has been noted, is overwritten.
void rename_process(std::string_view name, std::string_view argument = {});

// How many processes the kernel has killed for lack of memory since it started.
uint64_t out_of_memory_kills();

}  // namespace rankrun::os
