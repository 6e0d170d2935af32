#include "os/exit_tracer.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <set>

#include "base/format.h"
#include "base/text.h"
#include "os/elf.h"
#include "os/files.h"
#include "os/processes.h"
#include "os/thread.h"

namespace rankrun::os {
namespace {

// Nothing but a signal with a handler ends the thread's wait.
int waking_signal() {
  static const int number = [] {
    struct sigaction action{};
    action.sa_handler = [](int) {};
    sigaction(SIGRTMAX - 1, &action, nullptr);
    return SIGRTMAX - 1;
  }();
  return number;
}

pid_t process_of(pid_t thread) {
  const std::string status = read_system_file(format("/proc/{}/status", thread));
  for (const std::string_view line : split(status, '\n')) {
    if (line.starts_with("Tgid:")) return parse_integer<pid_t>(words(line).back()).value_or(thread);
  }
  return thread;
}

// A process can have only one tracer. The sanitizers trace their own, and print their own stacks.
bool needs_to_trace(pid_t pid) {
  const std::string program = format("/proc/{}/exe", pid);
  constexpr auto kTracers =
      std::to_array<std::string_view>({"gdb*", "cuda-gdb*", "lldb*", "strace", "ltrace", "rr", "proot"});
  const auto is_sanitizer = [](const std::string& name) {
    return name.starts_with("libasan.") || name.starts_with("liblsan.");
  };
  return matches_any(kTracers, base_name(real_path(program).value_or(""))) ||
         std::ranges::any_of(elf_needed(program), is_sanitizer);
}

// Again and again, since one that is not yet traced may be starting another.
void seize_family(pid_t root) {
  constexpr int kMaxRounds = 8;
  constexpr uintptr_t kOptions = PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                                 PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT;
  if (needs_to_trace(root)) return;
  std::set<pid_t> seen;
  for (int round = 0; round < kMaxRounds; ++round) {
    const size_t seen_before = seen.size();
    std::vector<pid_t> family = descendants_of(root);
    family.insert(family.begin(), root);
    for (const pid_t pid : family) {
      if (pid != root && needs_to_trace(pid)) continue;
      for (const pid_t thread : threads_of(pid)) {
        if (seen.insert(thread).second) ptrace(PTRACE_SEIZE, thread, nullptr, kOptions);
      }
    }
    if (seen.size() == seen_before) return;
  }
}

class Tracing {
 public:
  explicit Tracing(const ExitTracer::OnDeath& on_death) : on_death_(on_death) {}

  void on_stop(pid_t thread, int status) {
    const int event = status >> 16;
    const int number = WSTOPSIG(status);
    if (event == 0) last_signals_[thread] = number;
    if (event == PTRACE_EVENT_EXIT) on_exit(thread);
    if (event == PTRACE_EVENT_EXEC && needs_to_trace(thread)) {
      ptrace(PTRACE_DETACH, thread, nullptr, nullptr);
    } else if (event == PTRACE_EVENT_STOP && number != SIGTRAP) {
      ptrace(PTRACE_LISTEN, thread, nullptr, nullptr);  // it stays stopped, as it would untraced
    } else {
      ptrace(PTRACE_CONT, thread, nullptr, static_cast<uintptr_t>(event == 0 ? number : 0));
    }
  }

 private:
  void on_exit(pid_t thread) {
    const auto last_signal = last_signals_.extract(thread);
    unsigned long message = 0;
    ptrace(PTRACE_GETEVENTMSG, thread, nullptr, &message);
    const auto status = static_cast<int>(message);
    if (status == 0) return;
    const pid_t pid = process_of(thread);
    bool is_the_one = false;
    if (!WIFSIGNALED(status)) {
      is_the_one =
          read_system_file(format("/proc/{}/syscall", thread)).starts_with(format("{} ", SYS_exit_group));
    } else if (WTERMSIG(status) == SIGKILL) {
      is_the_one = thread == pid;  // which no tracer sees coming
    } else {
      is_the_one = last_signal && last_signal.mapped() == WTERMSIG(status);
    }
    if (is_the_one) on_death_(pid, thread, status);
  }

  const ExitTracer::OnDeath& on_death_;
  std::map<pid_t, int> last_signals_;  // by thread
};

}  // namespace

ExitTracer::ExitTracer(pid_t pid, bool continues, OnDeath on_death) {
  sigset_t waking;
  sigemptyset(&waking);
  sigaddset(&waking, waking_signal());
  const int error = start_thread([shared = shared_, pid, continues, waking, on_death = std::move(on_death)] {
    pthread_sigmask(SIG_UNBLOCK, &waking, nullptr);
    shared->tracer = static_cast<pid_t>(syscall(SYS_gettid));
    seize_family(pid);
    if (continues) kill(pid, SIGCONT);
    Tracing tracing(on_death);
    while (!shared->must_end) {
      int status = 0;
      const pid_t thread = waitpid(-1, &status, __WALL | __WNOTHREAD);
      if (thread < 0 && errno != EINTR) break;
      if (thread > 0 && WIFSTOPPED(status)) tracing.on_stop(thread, status);
    }
  });
  if (error == 0) return;
  shared_->tracer = -1;
  if (continues) kill(pid, SIGCONT);
}

bool ExitTracer::try_to_let_go() {
  shared_->must_end = true;
  const pid_t tracer = shared_->tracer;
  return tracer < 0 || (tracer > 0 && syscall(SYS_tgkill, getpid(), tracer, waking_signal()) != 0);
}

}  // namespace rankrun::os
