// rankctl sweep: reads and checks the jobs, finds a pool, and hands over to a sweep::Runner.
#include <unistd.h>

#include "ctl/commands.h"
#include "ctl/words.h"
#include "os/files.h"
#include "os/host.h"
#include "os/own_variables.h"
#include "os/processes.h"
#include "policy/undo_record.h"
#include "sweep/job_request.h"
#include "sweep/own_pool.h"
#include "sweep/runner.h"

namespace rankrun::ctl {
namespace {

Arguments pool_options_among(const Words& given) {
  Arguments options;
  for (const auto& [name, value] : given.options()) {
    if (name == "--results" || name == "--retries") continue;
    options.push_back(name);
    if (matches_any(words(kPoolOptions), name + "=")) options.push_back(value);
  }
  return options;
}

Result<std::optional<os::CaughtSignal>> run_in_pool(const std::string& pool_name, const sweep::Sweep& sweep) {
  RANKRUN_ASSIGN(os::Loop* const loop, os::Loop::create());
  RANKRUN_ASSIGN(const auto link, pool::PoolLink::connect(*loop, pool_name));

  RANKRUN_TRY(sweep::check_plans(sweep.jobs, sweep.source, sweep.caller, *loop, link,
                                 [&](size_t job) { return !sweep.queue.has_succeeded(job); }));
  RANKRUN_ASSIGN(const auto signals, os::Signals::claim(*loop));
  return sweep::Runner(*loop, *signals, link, sweep).run();
}

Result<std::optional<os::CaughtSignal>> run_jobs(const Arguments& pool_options, const sweep::Sweep& sweep) {
  if (sweep.queue.have_all_succeeded()) return std::nullopt;
  if (const std::string name(sweep.caller.get(frontend::kPoolVariable).value_or("")); !name.empty()) {
    if (!pool_options.empty()) {
      return fail(format("{} is for a pool of the sweep's own, and it runs in another", pool_options.front()),
                  format("Leave it out, or unset {}.", frontend::kPoolVariable));
    }
    return run_in_pool(name, sweep);
  }
  RANKRUN_ASSIGN(sweep::OwnPool pool, sweep::OwnPool::start(pool_options, os::own_environment()));
  auto outcome = run_in_pool(pool.name(), sweep);
  pool.end();
  return outcome;
}

}  // namespace

Result<int> run_sweep(const Arguments& arguments) {
  constexpr std::string_view kExample = "Try: rankctl sweep --results out jobs.txt";
  RANKRUN_ASSIGN(const Words given, Words::parse(arguments, kSweepOptions));
  if (given.operands().size() != 1)
    return fail("rankctl sweep needs one file of jobs, or - for standard input", std::string(kExample));
  const std::string results = given.value("--results").value_or("");
  if (results.empty())
    return fail("rankctl sweep needs --results, a folder for the results", std::string(kExample));
  const std::string retries_text = given.value("--retries").value_or("0");
  const std::optional<uint32_t> retries = parse_integer<uint32_t>(retries_text);
  if (!retries) return fail(format("--retries needs a number, not {}", in_quotes(retries_text)));

  os::fill_standard_descriptors();
  const std::string& path = given.operands().front();
  const std::string source = path == "-" ? "standard input" : printable(path);
  RANKRUN_ASSIGN(const std::string contents, path == "-" ? os::read_standard_input(sweep::kMaxJobListSize)
                                                         : os::read_file(path, sweep::kMaxJobListSize));
  os::replace_with_null(STDIN_FILENO);  // no job reads it
  Environment caller = os::own_environment();
  policy::undo_recorded_changes(caller);
  RANKRUN_ASSIGN(std::vector<sweep::ListedJob> jobs, sweep::read_job_list(contents, source));
  if (jobs.empty()) return fail(source + " has no jobs", "Each line is what one would write after rankrun.");
  RANKRUN_TRY(sweep::check_options(jobs, source, caller));
  if (const auto warning = sweep::shell_syntax_warning(jobs, source))
    os::write_all(STDERR_FILENO, render(*warning));

  sweep::JobQueue queue(jobs, *retries);
  RANKRUN_ASSIGN(sweep::ResultsFolder folder,
                 sweep::ResultsFolder::open(
                     results, [&](const sweep::StoredResult& result) { queue.remember(result); }));
  const auto interruption = run_jobs(pool_options_among(given), {source, jobs, queue, folder, caller});
  if (!interruption)
    return interruption.error().message.empty() ? Result<int>(interruption.error().status)
                                                : fail(interruption.error());

  const Result<> closed = folder.close();
  if (!closed) {
    const bool has_rest = !folder.unwritten().empty();
    os::write_all(STDERR_FILENO,
                  render({closed.error().message,
                          has_rest ? "Add these lines to it, or their jobs will be run again:" : ""}) +
                      folder.unwritten());
  }
  RANKRUN_TRY(show(queue.summary_text() + "\n"));
  // Only a command that dies of Ctrl-C makes the shell leave the loop or script that it is in.
  if (*interruption && (*interruption)->number == SIGINT && (*interruption)->from_terminal)
    os::die_of(SIGINT);
  os::exit_now(queue.have_all_succeeded() && closed ? 0 : 1);
}

}  // namespace rankrun::ctl
