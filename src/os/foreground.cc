#include "os/foreground.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>

#include "base/text.h"
#include "os/fd.h"
#include "os/limits.h"
#include "os/signals.h"
#include "os/spawn.h"

namespace rankrun::os {

Result<pid_t> start_in_foreground(const std::vector<std::string>& command, const Environment& environment) {
  const std::vector<char*> arguments = null_terminated(command);
  const std::vector<char*> variables = null_terminated(environment.entries());
  // The child sends its errno here if it cannot exec. A successful exec closes the socket instead.
  RANKRUN_ASSIGN(auto report, make_socket_pair(SOCK_STREAM));
  const rlimit open_files{initial_limit(RLIMIT_NOFILE), current_limit(RLIMIT_NOFILE).hard};
  const pid_t parent = getpid();
  const pid_t pid = fork();
  if (pid < 0) return system_failure("start " + in_quotes(command[0]));
  int error = 0;
  if (pid == 0) {
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    restore_ignored_signals();
    setrlimit(RLIMIT_NOFILE, &open_files);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    if (getppid() == parent) execvpe(arguments[0], arguments.data(), variables.data());
    error = errno;
    send(report.second.get(), &error, sizeof error, MSG_NOSIGNAL);
    _exit(kStatusNotExecutable);
  }
  report.second = Fd();
  if (recv(report.first.get(), &error, sizeof error, MSG_WAITALL) != sizeof error) return pid;
  return fail(system_failure("run " + in_quotes(command[0]), error).value().message, "",
              error == ENOENT ? kStatusNotFound : kStatusNotExecutable);
}

std::optional<pid_t> peer_process(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.pid <= 0) return std::nullopt;
  return peer.pid;
}

}  // namespace rankrun::os
