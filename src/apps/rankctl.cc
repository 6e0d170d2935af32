// Looks at jobs, policies and hosts.
#include <unistd.h>

#include "ctl/commands.h"
#include "os/fd.h"
#include "os/memory.h"
#include "os/processes.h"
#include "os/signals.h"
#include "os/thread.h"
#include "pmix/server_main.h"
#include "starters/ssh_proxy.h"

int main(int argc, char** argv) {
  rankrun::starters::act_as_shell_if_asked(argc, argv);
  rankrun::os::note_own_arguments(argc, argv);
  rankrun::os::exit_when_out_of_memory();
  rankrun::os::keep_freed_buffers();
  rankrun::os::limit_thread_stacks();
  rankrun::pmix::act_as_server_if_asked(argc, argv);
  rankrun::os::keep_child_statuses();
  rankrun::os::obey_signals_as_init();
  const auto status = rankrun::ctl::run({argv + std::min(argc, 1), argv + argc});
  if (status) return *status;
  rankrun::os::write_all(STDERR_FILENO, rankrun::render(status.error()));
  return status.error().status;
}
