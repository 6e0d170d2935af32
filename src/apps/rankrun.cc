// The launcher, and with --agent its own helper on every other host.
#include <unistd.h>

#include "agent/agent_command.h"
#include "agent/remote_agent.h"
#include "cli/command_line.h"
#include "frontend/launch.h"
#include "frontend/own_tree.h"
#include "frontend/pool_client.h"
#include "os/host.h"

namespace rankrun {
namespace {

Result<> print(std::string_view text) {
  const int error = os::write_all(STDOUT_FILENO, text);
  return error == 0 ? Result<>() : os::system_failure("write to standard output", error);
}

Result<> launch(cli::Request request, const Environment& caller) {
  RANKRUN_ASSIGN(os::Loop* const loop, os::Loop::create());
  std::unique_ptr<frontend::PoolClient> pool;
  if (const auto name = caller.get(frontend::kPoolVariable); name && !name->empty()) {
    RANKRUN_ASSIGN(pool, frontend::PoolClient::connect(*loop, *name));
    RANKRUN_TRY(pool->confine(request));
  }
  std::vector<std::string> notes;
  auto plan = frontend::make_launch_plan(request, caller, notes);
  if (!plan) return fail(plan.error());
  RANKRUN_ASSIGN(const auto signals, os::Signals::claim(*loop));
  if (pool) {
    RANKRUN_TRY(pool->adopt(plan->names));
    frontend::Launch(*loop, *signals, request, std::move(*plan), *pool).run();
  }
  frontend::OwnTree tree(*loop, *signals, request, *plan);
  frontend::Launch(*loop, *signals, request, std::move(*plan), tree).run();
}

Result<> run(std::string_view invoked_as, const std::vector<std::string>& arguments) {
  if (!arguments.empty() && arguments[0] == agent::kAgentFlag)
    agent::run_remote_agent({arguments.begin() + 1, arguments.end()});
  const Environment caller = os::own_environment();
  RANKRUN_ASSIGN(const cli::Request request, cli::parse_command_line(invoked_as, arguments, caller));
  if (request.action != cli::Request::Action::kLaunch) return print(cli::information_text(request));
  return launch(request, caller);
}

}  // namespace
}  // namespace rankrun

int main(int argc, char** argv) {
  rankrun::os::fill_standard_descriptors();
  const auto outcome = rankrun::run(argc > 0 ? argv[0] : "", {argv + std::min(argc, 1), argv + argc});
  if (outcome) return 0;
  rankrun::os::write_all(STDERR_FILENO, rankrun::render(outcome.error()));
  return outcome.error().status;
}
