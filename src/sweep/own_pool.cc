#include "sweep/own_pool.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include "os/host.h"
#include "os/processes.h"
#include "os/spawn.h"

namespace rankrun::sweep {

Result<OwnPool> OwnPool::start(const std::vector<std::string>& options, const Environment& environment) {
  RANKRUN_ASSIGN(auto sockets, os::make_socket_pair(SOCK_SEQPACKET));
  // In our process group, so that ssh can ask at the terminal, and Ctrl-C ends a slow start.
  os::Command command{.environment = environment,
                      .extra_fd = sockets.second.get(),
                      .stays_in_group = true,
                      .outlives_us = true};
  RANKRUN_ASSIGN(command.path, os::own_executable());
  command.arguments = {"rankctl", std::string(kOwnPoolFlag), std::to_string(command.extra_fd)};
  command.arguments.insert(command.arguments.end(), options.begin(), options.end());
  OwnPool pool;
  RANKRUN_ASSIGN(pool.pid_, os::spawn(command));
  sockets.second.close();
  pool.socket_ = std::move(sockets.first);
  os::set_blocking(pool.socket_.get());
  const std::span<char> buffer = os::scratch_buffer();
  os::Transfer got{.would_block = true};
  while (got.would_block) got = os::read_some(pool.socket_.get(), buffer);
  pool.name_.assign(buffer.data(), got.size);
  if (!pool.name_.empty()) return pool;
  int wait_status = 0;
  waitpid(pool.pid_, &wait_status, 0);
  return fail(WIFEXITED(wait_status) ? "" : "the pool " + os::wait_status_text(wait_status), "",
              std::max(os::exit_status_of(wait_status), 1));
}

void OwnPool::end() {
  socket_.close();
  waitpid(pid_, nullptr, 0);
}

}  // namespace rankrun::sweep
