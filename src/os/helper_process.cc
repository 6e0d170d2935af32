#include "os/helper_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>

#include "os/processes.h"

namespace rankrun::os {

Result<HelperProcess> fork_helper(std::string_view name, const std::function<void(int socket)>& body) {
  RANKRUN_ASSIGN(auto ends, make_socket_pair(SOCK_SEQPACKET));
  const pid_t parent = getpid();
  const pid_t pid = fork();
  if (pid < 0) return system_failure("start a process");
  if (pid > 0) return HelperProcess{pid, std::move(ends.first)};

  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(0);
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
  rename_process(name);
  close_private_descriptors(ends.second.get());
  // If it gets stuck, whoever reads this program's output must not be kept waiting for its end.
  if (const auto nothing = open_file("/dev/null", O_RDONLY)) {
    for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) dup2(nothing->get(), fd);
  }
  body(ends.second.get());
  _exit(0);
}

void outlive_parent() { prctl(PR_SET_PDEATHSIG, 0); }

}  // namespace rankrun::os
