#include "os/helper_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "os/processes.h"

namespace rankrun::os {
namespace {

void detach(std::string_view name) {
  block_all_signals();
  setsid();
  rename_process(name);
  replace_with_null(STDIN_FILENO);
  for (const int fd : inherited_descriptors()) close(fd);
}

}  // namespace

void block_all_signals() {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
}

Result<HelperProcess> fork_helper(std::string_view name, const std::function<void(int socket)>& body) {
  RANKRUN_ASSIGN(auto ends, make_socket_pair(SOCK_SEQPACKET));
  const pid_t parent = getpid();
  const pid_t pid = fork();
  if (pid < 0) return system_failure("start a process");
  if (pid > 0) return HelperProcess{pid, std::move(ends.first)};

  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(0);
  block_all_signals();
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

// Whichever end closes first, the other signals its owner.
std::pair<Fd, Fd> tie_group_to_this_process(pid_t group) {
  auto ends = make_socket_pair(SOCK_STREAM);
  if (!ends) return {};
  for (const int end : {ends->first.get(), ends->second.get()}) {
    fcntl(end, F_SETOWN, -group);
    fcntl(end, F_SETSIG, SIGKILL);
    fcntl(end, F_SETFL, O_ASYNC);
  }
  return std::move(*ends);
}

Result<> fork_companion(std::string_view name, int signal_number, const std::function<void()>& body) {
  const pid_t parent = getpid();
  const pid_t pid = fork();
  if (pid < 0) return system_failure("start a process");
  if (pid > 0) return {};
  detach(name);
  prctl(PR_SET_PDEATHSIG, signal_number);
  if (getppid() == parent) body();
  _exit(0);
}

Result<> fork_daemon(std::string_view name, const std::function<void()>& body) {
  const pid_t middle = fork();
  if (middle < 0) return system_failure("start a process");
  if (middle > 0) {
    int status = 0;
    waitpid(middle, &status, 0);
    return status == 0 ? Result<>() : system_failure("start a process", WEXITSTATUS(status));
  }
  const pid_t pid = fork();
  if (pid != 0) _exit(pid < 0 ? errno : 0);
  detach(name);
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) replace_with_null(fd);
  body();
  _exit(0);
}

}  // namespace rankrun::os
