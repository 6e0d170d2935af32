// The launcher, and with --agent its own helper on every other host. As the launcher it reads the command
// line and the policy, plans the launch, and hands the plan to a frontend::Launch, which ends the process.
#include <unistd.h>

#include "agent/remote_agent.h"
#include "cli/command_line.h"
#include "cli/srun_line.h"
#include "frontend/joining.h"
#include "frontend/launch.h"
#include "frontend/own_tree.h"
#include "frontend/planning_limit.h"
#include "frontend/report_file.h"
#include "frontend/submission.h"
#include "frontend/user_files.h"
#include "links/agent_command.h"
#include "os/clock.h"
#include "os/fd.h"
#include "os/host.h"
#include "os/memory.h"
#include "os/processes.h"
#include "os/thread.h"
#include "pmix/server_main.h"
#include "policy/undo_record.h"
#include "pool/pool_client.h"
#include "starters/ssh_proxy.h"
#include "step/srun.h"
#include "step/task.h"

namespace rankrun {
namespace {

Result<> print(std::string_view text) {
  const int error = os::write_all(STDOUT_FILENO, text);
  return error == 0 ? Result<>() : os::system_failure("write to standard output", error);
}

[[noreturn]] void run_launch(os::Loop& loop, os::Signals& signals, const cli::Request& request,
                             frontend::LaunchPlan plan, frontend::Tree& tree, Instant launched_at) {
  frontend::Launch launch(loop, request, std::move(plan), tree, launched_at);
  signals.on_signal([&launch](os::CaughtSignal caught) { launch.on_signal(caught); });
  launch.run();
}

// These two return only if the launch is refused.
Result<> launch_with_joined_hosts(cli::Request& request, Environment caller, frontend::PlanningLimit& limit,
                                  const std::vector<std::string>& command_line) {
  RANKRUN_ASSIGN(os::Loop* const loop, os::Loop::create());
  limit.finish();  // --start-timeout bounds the wait for the hosts
  RANKRUN_ASSIGN(const auto signals, os::Signals::claim(*loop, request.more_signals));
  RANKRUN_ASSIGN(const auto desk, frontend::join_hosts(*loop, *signals, request, caller, command_line));
  limit = {};
  limit.set(request);
  std::vector<std::string> notes;
  auto plan = frontend::plan_with_policy(request, caller, nullptr, notes, [&] { limit.set(request); });
  if (!plan) {
    desk->close(plan.error());
    return fail(plan.error());
  }
  plan->tree.join_desk = desk;
  frontend::OwnTree tree(*loop, *signals, request, *plan);
  run_launch(*loop, *signals, request, std::move(*plan), tree, limit.finish());
}

Result<> launch(cli::Request& request, const Environment& caller, frontend::PlanningLimit& limit) {
  RANKRUN_ASSIGN(os::Loop* const loop, os::Loop::create());
  std::unique_ptr<pool::PoolClient> pool;
  plan::Inventory pool_hosts;
  if (const auto name = caller.get(frontend::kPoolVariable); name && !name->empty()) {
    limit.finish();  // a pool that has many jobs waiting lets the next wait to be heard
    RANKRUN_ASSIGN(const auto link, pool::PoolLink::connect(*loop, *name, request.queue_timeout));
    RANKRUN_ASSIGN(pool_hosts, link->inventory());
    pool = std::make_unique<pool::PoolClient>(*loop, link);
    limit = {};
    limit.set(request);
  }
  std::vector<std::string> notes;
  auto plan = frontend::plan_with_policy(request, caller, pool ? &pool_hosts : nullptr, notes,
                                         [&] { limit.set(request); });
  if (request.verbose && !pool) {
    for (const std::string& note : notes) os::write_all(STDERR_FILENO, render({note}));
  }
  if (!plan) return fail(plan.error());
  if (pool) {
    RANKRUN_TRY(pool->adopt(request, *plan));
  } else {
    for (const std::string& warning : plan->hosts.starter->warnings())
      os::write_all(STDERR_FILENO, render({warning}));
  }
  const Instant launched_at = limit.finish();
  RANKRUN_ASSIGN(const auto signals, os::Signals::claim(*loop, request.more_signals));
  if (pool) run_launch(*loop, *signals, request, std::move(*plan), *pool, launched_at);
  frontend::OwnTree tree(*loop, *signals, request, *plan);
  run_launch(*loop, *signals, request, std::move(*plan), tree, launched_at);
}

Result<> run(std::string_view invoked_as, const std::vector<std::string>& arguments) {
  if (!arguments.empty() && arguments[0] == links::kAgentFlag)
    agent::run_remote_agent({arguments.begin() + 1, arguments.end()});
  if (!arguments.empty() && arguments[0] == step::kTaskFlag)
    step::run_task({arguments.begin() + 1, arguments.end()});
  Environment caller = os::own_environment();
  if (base_name(invoked_as) == "sbatch") return fail(step::become_sbatch(arguments, caller));
  if (const auto for_srun = cli::arguments_of_srun(invoked_as, arguments)) {
    RANKRUN_TRY(step::become_srun(*for_srun, caller));
  }
  policy::undo_recorded_changes(caller);
  frontend::PlanningLimit limit;
  const auto parse = [&](const cli::Request& defaults) {
    auto parsed = cli::parse_command_line(invoked_as, arguments, caller, defaults, frontend::read_user_file,
                                          frontend::local_file_lookup(caller));
    if (parsed) limit.set(*parsed);
    return parsed;
  };
  RANKRUN_ASSIGN(cli::Request request, frontend::request_with_policy(parse, caller));
  if (request.action != cli::Request::Action::kLaunch) {
    limit.finish();
    return print(cli::information_text(request));
  }
  for (const std::string& warning : request.warnings) os::write_all(STDERR_FILENO, render({warning}));
  std::vector<std::string> command_line;
  if (request.starter == "join") {
    command_line = arguments;
    command_line.emplace(command_line.begin(), invoked_as);
  }
  const Error refusal =
      (command_line.empty() ? launch(request, caller, limit)
                            : launch_with_joined_hosts(request, caller, limit, command_line))
          .error();
  // First, because the report's file may hang.
  os::write_all(STDERR_FILENO, render(refusal));
  frontend::report_refusal(request.diagnosis.report_file, {refusal});
  os::exit_now(refusal.status);
}

}  // namespace
}  // namespace rankrun

int main(int argc, char** argv) {
  rankrun::starters::act_as_shell_if_asked(argc, argv);
  rankrun::os::uptime();  // starts the clock of --report
  rankrun::os::note_own_arguments(argc, argv);
  rankrun::os::exit_when_out_of_memory();
  rankrun::os::keep_freed_buffers();
  rankrun::os::limit_thread_stacks();
  rankrun::pmix::act_as_server_if_asked(argc, argv);
  rankrun::os::fill_standard_descriptors();
  rankrun::os::keep_child_statuses();
  rankrun::os::obey_signals_as_init();
  const auto outcome = rankrun::run(argc > 0 ? argv[0] : "", {argv + std::min(argc, 1), argv + argc});
  if (outcome) return 0;
  rankrun::os::write_all(STDERR_FILENO, rankrun::render(outcome.error()));
  return outcome.error().status;
}
