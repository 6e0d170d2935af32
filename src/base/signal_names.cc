#include "base/signal_names.h"

#include <array>
#include <csignal>

#include "base/text.h"

namespace rankrun {
namespace {

struct NamedSignal {
  int number;
  std::string_view name;     // without "SIG"
  std::string_view meaning;  // may be empty
};

constexpr auto kNamedSignals = std::to_array<NamedSignal>({
    {SIGHUP, "HUP", "hangup"},
    {SIGINT, "INT", "interrupt"},
    {SIGQUIT, "QUIT", "quit"},
    {SIGILL, "ILL", "illegal instruction"},
    {SIGTRAP, "TRAP", "breakpoint"},
    {SIGABRT, "ABRT", "abort"},
    {SIGBUS, "BUS", "bus error"},
    {SIGFPE, "FPE", "arithmetic error"},
    {SIGKILL, "KILL", "killed"},
    {SIGUSR1, "USR1", ""},
    {SIGSEGV, "SEGV", "segmentation fault"},
    {SIGUSR2, "USR2", ""},
    {SIGPIPE, "PIPE", "broken pipe"},
    {SIGALRM, "ALRM", "alarm"},
    {SIGTERM, "TERM", "terminate"},
    {SIGCONT, "CONT", ""},
    {SIGSTOP, "STOP", ""},
    {SIGTSTP, "TSTP", ""},
    {SIGURG, "URG", ""},
    {SIGXCPU, "XCPU", "CPU time limit"},
    {SIGXFSZ, "XFSZ", "file size limit"},
    {SIGPROF, "PROF", ""},
    {SIGWINCH, "WINCH", ""},
    {SIGSYS, "SYS", "bad system call"},
});

}  // namespace

std::string signal_text(int number) {
  for (const NamedSignal& known : kNamedSignals) {
    if (known.number != number) continue;
    const std::string text = format("signal {}, SIG{}", number, known.name);
    return known.meaning.empty() ? text : format("{} ({})", text, known.meaning);
  }
  return format("signal {}", number);
}

std::optional<int> parse_signal(std::string_view text) {
  std::string name = lowercase(text);
  if (name.starts_with("sig")) name.erase(0, 3);
  for (const NamedSignal& known : kNamedSignals) {
    if (name == lowercase(known.name)) return known.number;
  }
  const auto number = parse_integer<int>(text);
  if (!number || *number < 1 || *number > SIGRTMAX) return std::nullopt;
  return number;
}

}  // namespace rankrun
