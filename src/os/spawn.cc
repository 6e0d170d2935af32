#include "os/spawn.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/signal_names.h"
#include "os/fd.h"
#include "os/host.h"
#include "os/loop.h"
#include "os/processes.h"
#include "os/signals.h"

namespace rankrun::os {
namespace {

// The child shares our memory until it execs, and reports here.
struct ChildFailure {
  const char* volatile attempt = nullptr;  // null for the exec itself
  volatile int error = 0;
  volatile bool is_traced = false;
};

// A traced process would not gain them.
bool gains_privileges(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && (status.st_mode & (S_ISUID | S_ISGID)) != 0;
}

// A traced process stops as its exec ends. Any other has run for a moment by now.
void leave_stopped(pid_t pid, bool is_traced) {
  siginfo_t stop{};
  if (is_traced) waitid(P_PID, pid, &stop, WSTOPPED | WEXITED | WNOWAIT);
  if (!is_traced || ptrace(PTRACE_DETACH, pid, nullptr, SIGSTOP) != 0) kill(pid, SIGSTOP);
}

// Runs in the vfork child, so it only makes system calls. Returns what failed.
const char* set_up_child(const Command& command, pid_t parent, std::span<char> pid_digits,
                         ChildFailure& failure) {
  std::to_chars(pid_digits.data(), pid_digits.data() + pid_digits.size(), getpid());
  if (!command.cpus.empty() && !bind_to_cpus(command.cpus)) return "bind it to its CPUs";
  if (command.memory && !set_memory_policy(*command.memory)) return "bind its memory";
  if (!command.stays_in_group) {
    const int grouped = command.own_session ? setsid() : setpgid(0, 0);
    if (grouped < 0) return "make a process group";
  }
  if (!command.outlives_us && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent))
    return "tie it to its parent";
  for (int fd = 0; fd < 3; ++fd) {
    if (command.standard[fd] != fd && dup2(command.standard[fd], fd) < 0) return "connect its streams";
  }
  if (command.extra_fd >= 0 && fcntl(command.extra_fd, F_SETFD, 0) != 0) return "pass it a descriptor";
  if (!command.directory.empty() && chdir(command.directory.c_str()) != 0) return "enter its directory";
  if (command.umask) umask(*command.umask);
  for (const LimitSetting& limit : command.limits) {
    const rlimit value{limit.soft, limit.hard};
    if (setrlimit(limit.resource, &value) != 0) return "set its limits";
  }
  if (!command.before_cpu_report.empty())
    write_own_cpus(STDERR_FILENO, command.before_cpu_report, command.after_cpu_report);
  if (command.ignores_sigpipe) std::signal(SIGPIPE, SIG_IGN);
  sigset_t blocked;
  sigemptyset(&blocked);
  if (command.blocks_signals) sigfillset(&blocked);
  sigprocmask(SIG_SETMASK, &blocked, nullptr);
  if (command.may_be_traced_by != 0) prctl(PR_SET_PTRACER, command.may_be_traced_by);
  if (command.starts_stopped && !gains_privileges(command.path))
    failure.is_traced = ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) == 0;
  return nullptr;
}

[[gnu::noinline]] pid_t fork_and_exec(const Command& command, char* const* arguments,
                                      char* const* environment, std::span<char> pid_digits,
                                      ChildFailure& failure) {
  const pid_t parent = getpid();
  const pid_t pid = vfork();  // NOLINT(bugprone-unsafe-functions): posix_spawn cannot bind
  if (pid == 0) {
    failure.attempt = set_up_child(command, parent, pid_digits, failure);
    if (failure.attempt == nullptr) execve(command.path.c_str(), arguments, environment);
    failure.error = errno;
    _exit(kStatusNotFound);
  }
  return pid;
}

Error explain_exec_failure(const std::string& path, int error_number) {
  Error error = system_failure("run " + in_quotes(path), error_number).value();
  if (error_number == E2BIG) error.advice = "The arguments and environment are too large for this host.";
  if (error_number != ENOMEM && error_number != EAGAIN && error_number != EMFILE && error_number != ENFILE) {
    error.status = error_number == ENOENT ? kStatusNotFound : kStatusNotExecutable;
  }
  return error;
}

// Reads what is there, and closes the descriptor at the end of the data.
void collect_available(Fd& fd, std::string& text, size_t limit) {
  std::array<char, 4096> buffer;
  while (fd && text.size() <= limit) {
    const Transfer got = read_some(fd.get(), buffer);
    if (got.would_block) return;
    if (got.is_closed()) fd.close();
    text.append(buffer.data(), got.size);
  }
}

}  // namespace

std::vector<char*> null_terminated(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

Result<pid_t> spawn(const Command& command) {
  const std::vector<char*> arguments = null_terminated(command.arguments);
  std::vector<char*> environment = null_terminated(command.environment.entries());
  constexpr size_t kPidDigits = 10;
  std::string pid_entry = command.pid_variable + '=' + std::string(kPidDigits, '\0');
  if (!command.pid_variable.empty()) environment.insert(environment.end() - 1, pid_entry.data());
  ChildFailure failure;
  const pid_t pid = fork_and_exec(command, arguments.data(), environment.data(),
                                  std::span(pid_entry).last(kPidDigits), failure);
  if (pid < 0) {
    return fail(system_failure("start a process").value().message,
                "The limit on processes (ulimit -u) or the host's memory may be used up.");
  }
  if (failure.error == 0 && command.starts_stopped) leave_stopped(pid, failure.is_traced);
  if (failure.error == 0) return pid;
  waitpid(pid, nullptr, 0);
  if (const char* attempt = failure.attempt) return system_failure(attempt, failure.error);
  return fail(explain_exec_failure(command.path, failure.error));
}

Error become(const std::string& path, const std::vector<std::string>& arguments,
             const Environment& environment) {
  restore_ignored_signals();
  execve(path.c_str(), null_terminated(arguments).data(), null_terminated(environment.entries()).data());
  return explain_exec_failure(path, errno);
}

Result<Captured> run_and_capture(Command command, Duration timeout, size_t limit) {
  // A background child may keep the pipes open, so their end cannot be the only sign of the helper's.
  constexpr int kExitCheckMs = 20;
  RANKRUN_ASSIGN(const Fd nothing, open_file("/dev/null", O_RDONLY));
  RANKRUN_ASSIGN(Pipe output, make_pipe());
  RANKRUN_ASSIGN(Pipe errors, make_pipe());
  command.standard = {nothing.get(), output.write.get(), errors.write.get()};
  RANKRUN_ASSIGN(const pid_t pid, spawn(command));
  for (Pipe* pipe : {&output, &errors}) {
    pipe->write.close();
    set_nonblocking(pipe->read.get());
  }

  Captured captured;
  const Instant deadline = now() + timeout;
  for (bool exited = false; !exited;) {
    std::array<pollfd, 2> watched{{{output.read.get(), POLLIN, 0}, {errors.read.get(), POLLIN, 0}}};
    if (output.read || errors.read) {
      poll(watched.data(), watched.size(), kExitCheckMs);
    } else {
      usleep(100);
    }
    exited =
        waitpid(pid, &captured.wait_status, WNOHANG) != 0;  // beside an event loop, that may reap it first
    collect_available(output.read, captured.output, limit);
    collect_available(errors.read, captured.errors, limit);
    const bool too_much = captured.output.size() > limit || captured.errors.size() > limit;
    captured.timed_out = !exited && now() >= deadline;
    if (!too_much && !captured.timed_out) continue;
    kill(-pid, SIGKILL);
    if (!exited) {
      reap_killed(pid);
      captured.wait_status = SIGKILL;
    }
    if (too_much)
      return fail(format("{} printed more than the limit of {}", in_quotes(command.path), size_text(limit)));
    break;
  }
  return captured;
}

int exit_status_of(int wait_status) {
  const bool signaled = WIFSIGNALED(wait_status);
  return shell_status(signaled, signaled ? WTERMSIG(wait_status) : WEXITSTATUS(wait_status));
}

std::string wait_status_text(int wait_status) {
  return WIFSIGNALED(wait_status) ? "died of " + signal_text(WTERMSIG(wait_status))
                                  : format("exited with status {}", WEXITSTATUS(wait_status));
}

}  // namespace rankrun::os
