#include "os/tracing.h"

#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <system_error>
#include <thread>

#include "os/files.h"
#include "os/loop.h"
#include "os/processes.h"

namespace rankrun::os {
namespace {

constexpr Duration kTimeToStop = std::chrono::seconds(1);
// On a crowded host, a process may only be waiting for its turn on a CPU.
constexpr Duration kTimeToGetCpu = std::chrono::seconds(3);

Error explain_refusal(pid_t pid, int error_number) {
  if (error_number == ESRCH) return {"it has exited"};
  const std::string status = read_system_file(format("/proc/{}/status", pid));
  if (status.find("TracerPid:\t0\n") == std::string::npos) return {"a debugger or tracer is attached to it"};
  const std::string scope(trim(read_system_file("/proc/sys/kernel/yama/ptrace_scope")));
  if (scope == "3" || (scope == "2" && geteuid() != 0))
    return {format("the host forbids tracing (kernel.yama.ptrace_scope is {})", scope)};
  return {format("it may not be traced ({}): it is setuid or not dumpable, or a container forbids ptrace",
                 error_text(error_number))};
}

Result<> trace(pid_t pid, const std::function<void()>& inspect) {
  if (ptrace(PTRACE_SEIZE, pid, nullptr, nullptr) != 0) return fail(explain_refusal(pid, errno));
  ptrace(PTRACE_INTERRUPT, pid, nullptr, nullptr);
  int status = 0;
  for (const Instant began = now(); waitpid(pid, &status, __WALL | WNOHANG) == 0; usleep(200)) {
    if (now() - began < kTimeToStop) continue;
    if (process_status(pid).value_or(ProcessStatus{}).state != 'D') {
      if (now() - began < kTimeToGetCpu) continue;
      return fail(
          format("it did not stop within {}; its host may be overloaded", seconds_text(kTimeToGetCpu)));
    }
    return fail(format("it is stuck inside the kernel, in {}; a file system or device may be hanging",
                       printable(read_system_file(format("/proc/{}/wchan", pid)))));
  }
  if (!WIFSTOPPED(status)) return fail("it has exited");
  inspect();
  // It may have stopped for a signal of its own, which it must still get.
  const uintptr_t own_signal = status >> 16 == PTRACE_EVENT_STOP ? 0 : WSTOPSIG(status);
  ptrace(PTRACE_DETACH, pid, nullptr, own_signal);
  return {};
}

}  // namespace

Result<> while_stopped(pid_t pid, const std::function<void()>& inspect) {
  // A process that has not stopped can be let go only by the end of the thread that traces it.
  Result<> outcome;
  try {
    std::thread([&] { outcome = trace(pid, inspect); }).join();
  } catch (const std::system_error& error) {
    return system_failure("start a thread", error.code().value());
  }
  return outcome;
}

bool rewind_bad_call([[maybe_unused]] pid_t thread) {
#if defined(__x86_64__)
  user_regs_struct registers{};
  if (ptrace(PTRACE_GETREGS, thread, nullptr, &registers) != 0) return false;
  const long return_address = ptrace(PTRACE_PEEKDATA, thread, registers.rsp, nullptr);
  registers.rip = static_cast<uint64_t>(return_address) - 1;
  registers.rsp += sizeof return_address;
  return return_address != -1 && ptrace(PTRACE_SETREGS, thread, nullptr, &registers) == 0;
#else
  return false;
#endif
}

}  // namespace rankrun::os
