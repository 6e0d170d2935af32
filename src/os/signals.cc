#include "os/signals.h"

#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

// Present only in a build with LeakSanitizer, whose check at exit is skipped by _exit.
extern "C" [[gnu::weak, gnu::visibility("default")]] void
__lsan_do_leak_check();  // NOLINT(bugprone-reserved-identifier)

#ifdef __SANITIZE_ADDRESS__

// libpmix leaks a little for every job. This is compiled in, because agents that ssh starts do not get the
// tests' environment.
extern "C" [[gnu::visibility("default")]] const char* __lsan_default_suppressions() {
  return "leak:libpmix.so\n";
}

extern "C" [[gnu::visibility("default")]] const char* __lsan_default_options() {
  return "print_suppressions=0";
}

#endif

namespace rankrun::os {

namespace {

sigset_t inherited_as_ignored;

bool was_ignored(int number) { return sigismember(&inherited_as_ignored, number) == 1; }

void stop_ignoring(int number) {
  if (std::signal(number, SIG_DFL) == SIG_IGN) sigaddset(&inherited_as_ignored, number);
}

sigset_t set_of(int number) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, number);
  return only;
}

}  // namespace

void keep_child_statuses() { stop_ignoring(SIGCHLD); }

void restore_ignored_signals() {
  for (int number = 1; number < SIGRTMIN; ++number) {
    if (was_ignored(number)) std::signal(number, SIG_IGN);
  }
}

Result<std::unique_ptr<Signals>> Signals::claim(Loop& loop, const std::vector<int>& more) {
  sigset_t caught;
  sigemptyset(&caught);
  for (const int number : {SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGURG, SIGTSTP, SIGCONT, SIGCHLD}) {
    sigaddset(&caught, number);
  }
  for (const int number : more) sigaddset(&caught, number);
  struct sigaction hangup{};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaddset(&caught, SIGHUP);  // nohup is honoured

  // With these blocked, the call that would raise them fails with an errno instead.
  sigset_t blocked = caught;
  for (const int number : {SIGPIPE, SIGXFSZ, SIGTTIN, SIGIO}) sigaddset(&blocked, number);
  sigprocmask(SIG_BLOCK, &blocked, nullptr);
  // Ranks inherit what is ignored, and should start the same on every host.
  for (int number = 1; number < SIGRTMIN; ++number) {
    if (sigismember(&blocked, number) == 1) stop_ignoring(number);
  }

  Fd fd(signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!fd) return system_failure("watch for signals");
  return std::make_unique<Signals>(loop, std::move(fd));
}

Signals::Signals(Loop& loop, Fd signal_fd) : watch_(loop, std::move(signal_fd), [this] { read_signals(); }) {}

void Signals::read_signals() {
  now();  // while a SIGCONT is still pending
  signalfd_siginfo info{};
  if (read(watch_.fd(), &info, sizeof info) != sizeof info) return;
  const CaughtSignal caught{static_cast<int>(info.ssi_signo), info.ssi_code == SI_KERNEL,
                            static_cast<pid_t>(info.ssi_pid), info.ssi_code == SI_USER && info.ssi_uid == 0};
  // A shell has its reasons to shield a command from the keyboard: nothing could continue one in $(...), and
  // Ctrl-C is not meant for one that a script runs in the background.
  const bool is_shielded = caught.from_terminal && was_ignored(caught.number) &&
                           (caught.number == SIGINT || caught.number == SIGQUIT || caught.number == SIGTSTP);
  if (caught.number == SIGCHLD) {
    reap_children();
  } else if (handler_ && !is_shielded) {
    handler_(caught);
  }
}

void Signals::reap_children() {
  int status = 0;
  while (true) {
    // Without __WNOTHREAD, this would take the events of a process that another thread is tracing.
    const pid_t pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WNOTHREAD);
    if (pid <= 0) return;
    if (WIFSTOPPED(status)) {
      if (const auto watcher = stop_watchers_.find(pid); watcher != stop_watchers_.end()) watcher->second();
      continue;
    }
    const auto child = children_.extract(pid);
    if (!child) continue;
    stop_watchers_.erase(pid);
    child.mapped()(status);
  }
}

bool is_ending_signal(int number) {
  return number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT;
}

bool stop_self(bool for_terminal) {
  now();
  const sigset_t stop = set_of(SIGTSTP);
  raise(for_terminal ? SIGTSTP : SIGSTOP);
  pthread_sigmask(SIG_UNBLOCK, &stop, nullptr);
  pthread_sigmask(SIG_BLOCK, &stop, nullptr);
  sigset_t pending;
  return sigpending(&pending) == 0 && sigismember(&pending, SIGCONT) == 1;
}

void exit_now(int status) {
  if (__lsan_do_leak_check != nullptr) __lsan_do_leak_check();
  _exit(status);
}

void obey_signals_as_init() {
  if (getpid() != 1) return;
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    const auto before = signal(number, [](int caught) { _exit(kStatusSignalBase + caught); });
    if (before == SIG_IGN) signal(number, SIG_IGN);
  }
}

void die_of(int signal_number) {
  const sigset_t only = set_of(signal_number);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  raise(signal_number);
  _exit(kStatusSignalBase + signal_number);
}

}  // namespace rankrun::os
