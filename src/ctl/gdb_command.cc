// rankctl gdb: becomes gdb, which then runs rankctl again as its connection to the rank.
// inspect/debug_sessions.h is the other end.
#include <poll.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/format.h"
#include "base/shell_words.h"
#include "ctl/commands.h"
#include "ctl/job_client.h"
#include "ctl/words.h"
#include "inspect/mapped_files.h"
#include "os/fd.h"
#include "os/files.h"
#include "os/host.h"
#include "os/signals.h"
#include "os/spawn.h"
#include "os/thread.h"

namespace rankrun::ctl {
namespace {

using StepKind = wire::DebugStep::Kind;

Result<Rank> rank_named(std::string_view text) {
  const auto rank = parse_integer<Rank>(text);
  if (!rank) return fail(format("{} is not a rank", in_quotes(text)), "Try: rankctl gdb 0");
  return *rank;
}

void send_input(const JobAddress& job, wire::DebugStep step) {
  std::array<char, size_t{64} << 10> buffer;
  for (step.kind = StepKind::kSend; step.kind == StepKind::kSend;) {
    os::wait_until_ready(STDIN_FILENO, POLLIN);
    const os::Transfer got = os::read_some(STDIN_FILENO, buffer);
    if (got.is_closed()) step.kind = StepKind::kClose;
    step.bytes.assign(buffer.data(), got.size);
    if (!take_debug_step(job, step)) return;
  }
}

}  // namespace

Result<int> run_gdb(const Arguments& arguments) {
  RANKRUN_ASSIGN(const Words given, Words::parse(arguments, kGdbOptions));
  const Arguments& operands = given.operands();
  const size_t own_count = given.operands_before_dashes();
  if (own_count == 0) return fail("rankctl gdb needs a rank", "Try: rankctl gdb 0");
  if (own_count > 2)
    return fail(format("{} is one argument too many", in_quotes(operands[2])),
                "Put gdb's own arguments after --.");
  RANKRUN_ASSIGN(const Rank rank, rank_named(operands[0]));
  RANKRUN_ASSIGN(const JobAddress job, find_job(own_count > 1 ? std::optional(operands[1]) : std::nullopt));

  const Environment environment = os::own_environment();
  const std::string name = given.value("--gdb").value_or("gdb");
  const auto path =
      name.find('/') != std::string::npos ? name : os::search_path(name, environment.get("PATH"));
  if (!path)
    return fail(format("{} was not found in PATH", in_quotes(name)),
                "Install it, or name a debugger with --gdb.", kStatusNotFound);
  const Result<std::string> files = take_debug_step(job, {StepKind::kCheck, rank});
  if (!files) return fail(located("job " + job.id, files.error()));

  // gdb hands the command to a shell. Its words are our own, but for a path that is escaped.
  RANKRUN_ASSIGN(const std::string self, os::own_executable().and_then(escape_for_any_shell));
  RANKRUN_ASSIGN(const std::string id, escape_for_any_shell(job.id));
  // A held rank may still have its SIGSTOP pending when gdb continues it.
  Arguments command{
      name, "-q", "-iex", "set remotetimeout 60", "-iex", "handle SIGCONT SIGSTOP nostop noprint pass"};
  // Otherwise gdb fetches them.
  if (inspect::has_same_files(*files)) command.insert(command.end(), {"-iex", "set sysroot /"});
  command.insert(command.end(),
                 {"-ex", format("target remote | exec {} {} {} {}", self, kGdbLinkFlag, rank, id)});
  command.insert(command.end(), operands.begin() + static_cast<ptrdiff_t>(own_count), operands.end());
  return fail(os::become(*path, command, environment));
}

Result<int> run_gdb_link(const Arguments& arguments) {
  if (arguments.size() != 2) return fail(format("{} is not for users", kGdbLinkFlag), "Try: rankctl gdb 0");
  RANKRUN_ASSIGN(const Rank rank, rank_named(arguments[0]));
  RANKRUN_ASSIGN(const JobAddress job, find_job(arguments[1]));
  wire::DebugStep step{StepKind::kOpen, rank, to_hex(os::random_bytes(8))};
  RANKRUN_TRY(take_debug_step(job, step));
  std::signal(SIGPIPE, SIG_IGN);  // gdb's end shows as the end of the input, which closes the session
  if (const int error = os::start_thread([job, step] { send_input(job, step); }); error != 0)
    return os::system_failure("start a thread", error);

  for (step.kind = StepKind::kReceive;;) {
    const Result<std::string> bytes = take_debug_step(job, step);
    if (!bytes && !bytes.error().message.empty())
      os::write_all(STDERR_FILENO, render(located("job " + job.id, bytes.error())));
    if (!bytes) os::exit_now(0);
    os::write_all(STDOUT_FILENO, *bytes);
  }
}

}  // namespace rankrun::ctl
