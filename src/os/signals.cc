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

Result<std::unique_ptr<Signals>> Signals::claim(Loop& loop) {
  sigset_t caught;
  sigemptyset(&caught);
  for (const int number : {SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGURG, SIGTSTP, SIGCONT, SIGCHLD}) {
    sigaddset(&caught, number);
  }
  struct sigaction hangup{};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaddset(&caught, SIGHUP);  // nohup is honoured

  // With these blocked, the call that would raise them fails with an errno instead.
  sigset_t blocked = caught;
  for (const int number : {SIGPIPE, SIGXFSZ, SIGTTIN, SIGIO}) sigaddset(&blocked, number);
  sigprocmask(SIG_BLOCK, &blocked, nullptr);
  // Ranks inherit what is ignored, and should start the same on every host.
  for (int number = 1; number < SIGRTMIN; ++number) {
    if (sigismember(&blocked, number) == 1) std::signal(number, SIG_DFL);
  }

  Fd fd(signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!fd) return system_failure("watch for signals");
  return std::make_unique<Signals>(loop, std::move(fd));
}

Signals::Signals(Loop& loop, Fd signal_fd) : watch_(loop, std::move(signal_fd), [this] { read_signals(); }) {}

void Signals::read_signals() {
  signalfd_siginfo info{};
  if (read(watch_.fd(), &info, sizeof info) != sizeof info) return;
  if (info.ssi_signo == SIGCHLD) {
    reap_children();
  } else if (handler_) {
    handler_({static_cast<int>(info.ssi_signo), info.ssi_code == SI_KERNEL});
  }
}

void Signals::reap_children() {
  int status = 0;
  for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
    if (const auto child = children_.extract(pid)) child.mapped()(status);
  }
}

std::optional<int> parse_signal(std::string_view text) {
  constexpr auto kNames = std::to_array<std::pair<std::string_view, int>>(
      {{"hup", SIGHUP},   {"int", SIGINT},   {"quit", SIGQUIT},  {"ill", SIGILL},   {"trap", SIGTRAP},
       {"abrt", SIGABRT}, {"bus", SIGBUS},   {"fpe", SIGFPE},    {"kill", SIGKILL}, {"usr1", SIGUSR1},
       {"segv", SIGSEGV}, {"usr2", SIGUSR2}, {"pipe", SIGPIPE},  {"alrm", SIGALRM}, {"term", SIGTERM},
       {"cont", SIGCONT}, {"stop", SIGSTOP}, {"tstp", SIGTSTP},  {"urg", SIGURG},   {"xcpu", SIGXCPU},
       {"xfsz", SIGXFSZ}, {"prof", SIGPROF}, {"winch", SIGWINCH}});
  const std::string lower = lowercase(text);
  for (const auto& [name, number] : kNames) {
    if (lower == name || lower == format("sig{}", name)) return number;
  }
  const auto number = parse_integer<int>(text);
  return number >= 1 && number <= SIGRTMAX ? number : std::nullopt;
}

bool is_ending_signal(int number) {
  return number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT;
}

void stop_self() { kill(getpid(), SIGSTOP); }

void exit_now(int status) {
  if (__lsan_do_leak_check != nullptr) __lsan_do_leak_check();
  _exit(status);
}

void die_of(int signal_number) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal_number);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  raise(signal_number);
  _exit(kStatusSignalBase + signal_number);
}

}  // namespace rankrun::os
