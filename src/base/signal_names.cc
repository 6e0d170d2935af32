#include "base/signal_names.h"

#include <array>
#include <csignal>
#include <string_view>

#include "base/format.h"

namespace rankrun {

std::string signal_text(int number) {
  struct Known {
    int number;
    std::string_view text;
  };
  static constexpr auto kKnown = std::to_array<Known>({
      {SIGHUP, "SIGHUP (hangup)"},
      {SIGINT, "SIGINT (interrupt)"},
      {SIGQUIT, "SIGQUIT (quit)"},
      {SIGILL, "SIGILL (illegal instruction)"},
      {SIGTRAP, "SIGTRAP (breakpoint)"},
      {SIGABRT, "SIGABRT (abort)"},
      {SIGBUS, "SIGBUS (bus error)"},
      {SIGFPE, "SIGFPE (arithmetic error)"},
      {SIGKILL, "SIGKILL (killed)"},
      {SIGUSR1, "SIGUSR1"},
      {SIGSEGV, "SIGSEGV (segmentation fault)"},
      {SIGUSR2, "SIGUSR2"},
      {SIGPIPE, "SIGPIPE (broken pipe)"},
      {SIGALRM, "SIGALRM (alarm)"},
      {SIGTERM, "SIGTERM (terminate)"},
      {SIGXCPU, "SIGXCPU (CPU time limit)"},
      {SIGXFSZ, "SIGXFSZ (file size limit)"},
      {SIGSYS, "SIGSYS (bad system call)"},
  });
  for (const Known& known : kKnown) {
    if (known.number == number) return format("signal {}, {}", number, known.text);
  }
  return format("signal {}", number);
}

}  // namespace rankrun
