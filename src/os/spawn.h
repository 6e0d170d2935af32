// Starts a program, at the cost of a vfork however large this process is. Describe the child in a Command,
// and give that to spawn(), or to run_and_capture() to wait for it and have its output.
#pragma once

#include <sys/types.h>

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/environment.h"
#include "base/id_set.h"
#include "base/text.h"
#include "os/host.h"

namespace rankrun::os {

// One resource limit, as setrlimit takes it.
struct LimitSetting {
  int resource = 0;
  uint64_t soft = 0;
  uint64_t hard = 0;
};

// Everything that a child is to start with.
struct Command {
  std::string path;                    // PATH is not searched
  std::vector<std::string> arguments;  // with argv[0]
  Environment environment;
  std::string directory;                 // empty: ours
  std::array<int, 3> standard{0, 1, 2};  // the descriptors that become its 0, 1 and 2
  int extra_fd = -1;                     // stays open, under the same number
  std::optional<mode_t> umask;
  std::vector<LimitSetting> limits;
  IdSet cpus;                   // to be bound to; empty: ours
  std::string pid_variable;     // if not empty, a variable that gets the child's own process id
  bool own_session = false;     // even without one, it leads a process group
  bool stays_in_group = false;  // unless this is set
  bool outlives_us = false;
  bool blocks_signals = false;  // it starts with every signal blocked, in place of none
  bool ignores_sigpipe = false;
  bool starts_stopped = false;  // as if by SIGSTOP, before its first instruction
  pid_t may_be_traced_by = 0;   // under Yama: this process and its descendants, besides its own ancestors
  std::optional<MemoryPolicy> memory;
  // Written to its stderr before it runs, around the CPUs that it then really has.
  std::string before_cpu_report;
  std::string after_cpu_report;
};

// Returns once the program has been executed, or with the reason why it could not be. The caller reaps it.
// The child starts with no signal blocked, and is killed if this thread ends, unless it `outlives_us`.
// An error's status is 126 or 127 where the program is at fault.
Result<pid_t> spawn(const Command& command);

// Makes this process that program, with all else as it is. It returns only if that cannot be done.
Error become(const std::string& path, const std::vector<std::string>& arguments,
             const Environment& environment);

// What a helper printed, and how it ended.
struct Captured {
  int wait_status = 0;
  bool timed_out = false;
  std::string output;
  std::string errors;
};

// Runs a short helper with no stdin, and blocks until it ends. At `timeout` its process group is killed.
// Output beyond `limit` bytes is an error, but a failure of the helper's is not.
Result<Captured> run_and_capture(Command command, Duration timeout, size_t limit);

// For exec. The strings must outlive it.
std::vector<char*> null_terminated(const std::vector<std::string>& strings);

// What a shell would report for a child of which waitpid gave `wait_status`.
int exit_status_of(int wait_status);
// "exited with status 3", "died of signal 9, ...".
std::string wait_status_text(int wait_status);

}  // namespace rankrun::os
