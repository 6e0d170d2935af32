// ps, status, stacks, signal, kill and release.
#include <unistd.h>

#include "base/signal_names.h"
#include "ctl/job_client.h"
#include "ctl/words.h"
#include "os/loop.h"
#include "os/signals.h"
#include "os/terminal.h"
#include "views/pool_view.h"
#include "views/stack_tree.h"
#include "views/status_view.h"

namespace rankrun::ctl {
namespace {

using QueryKind = wire::Query::Kind;

struct Target {
  JobAddress job;
  wire::Query query;
};

Result<Target> target_of(const Words& given, const Arguments& operands, QueryKind kind) {
  if (operands.size() > 1)
    return fail(format("{} is one argument too many", in_quotes(operands[1])), "Choose ranks with --ranks.");
  Target target{.query = {.kind = kind}};
  if (const auto text = given.value("--ranks")) {
    const auto ranks = IdSet::from_text(*text);
    if (!ranks) return fail(format("--ranks needs ranks, as in 0,4-7, not {}", in_quotes(*text)));
    target.query.ranks = *ranks;
  }
  RANKRUN_ASSIGN(target.job, find_job(operands.empty() ? std::nullopt : std::optional(operands[0]),
                                      kind == QueryKind::kStatus));
  return target;
}

Result<std::string> status_of(const Target& target, const Words& given) {
  constexpr size_t kUsualRows = 32;
  const size_t most_rows = given.has("--all") ? SIZE_MAX : kUsualRows;
  if (target.job.is_pool()) {
    RANKRUN_ASSIGN(const wire::Answer answer, ask_pool_status(target.job));
    return given.has("--json") ? views::pool_json(answer.job, answer.pool).text()
                               : views::pool_text(answer.job, answer.pool, most_rows);
  }
  const IdSet& chosen = target.query.ranks;
  RANKRUN_ASSIGN(const wire::JobView job, ask(target.job, {.kind = QueryKind::kStatus}));
  return given.has("--json") ? views::status_json(job, chosen).text()
                             : views::status_text(job, most_rows, chosen);
}

Result<int> confirm(const Words& given, const Target& target, const wire::JobView& job) {
  const IdSet ranks = target.query.ranks.empty() ? IdSet::between(0, job.size) : target.query.ranks;
  return show(given.has("--json") ? Json(Json::Object{{"job", job.id}, {"ranks", ranks.text()}}).text() : "");
}

}  // namespace

Result<int> run_ps(const Arguments& arguments) {
  RANKRUN_ASSIGN(const Words given, Words::parse(arguments, kPsOptions));
  if (!given.operands().empty()) return fail("rankctl ps takes no job", "For one job, use rankctl status.");
  constexpr std::string_view kRow = "{:<10} {:>6} {:>8} {:<9} {:>6} {:>9}  {:<16} {}\n";
  std::string table = format(kRow, "JOB", "UID", "PID", "STATE", "RANKS", "TIME", "HOSTS", "COMMAND");
  Json::Array list;
  Json::Array pools;
  std::string pool_rows;
  const std::vector<JobAddress> addresses = reachable_jobs();
  const auto answers = summaries_of(addresses);
  for (size_t i = 0; i < addresses.size(); ++i) {
    const JobAddress& address = addresses[i];
    const auto& answer = answers[i];
    if (!answer && !is_present(address)) continue;
    const wire::JobView job = answer.value_or(wire::JobView{.id = address.id, .state = "no answer"});
    if (address.is_pool()) {
      pool_rows += format(kRow, job.id, address.owner, job.pid, "pool", "-", views::clock_text(job.elapsed),
                          views::names_in(job).fold(job.hosts), printable(job.command));
      pools.emplace_back(
          Json::Object{{"pool", job.id}, {"command", job.command}, {"pid", job.pid}, {"uid", address.owner}});
      continue;
    }
    table += job.size > 0 ? format(kRow, job.id, address.owner, job.pid, job.state, job.size,
                                   views::clock_text(job.elapsed), views::names_in(job).fold(job.hosts),
                                   printable(views::named_command(job.name, job.command)))
                          : format(kRow, job.id, address.owner, answer ? std::to_string(job.pid) : "?",
                                   job.state, "?", "?", "?", "?");
    Json::Object entry = views::summary_json(job);
    entry.emplace_back("uid", address.owner);
    list.emplace_back(std::move(entry));
  }
  return show(given.has("--json")
                  ? Json(Json::Object{{"jobs", std::move(list)}, {"pools", std::move(pools)}}).text()
                  : table + pool_rows);
}

Result<int> run_status(const Arguments& arguments) {
  constexpr std::string_view kClearScreen = "\x1b[H\x1b[2J";
  RANKRUN_ASSIGN(const Words given, Words::parse(arguments, kStatusOptions));
  RANKRUN_ASSIGN(const Target target, target_of(given, given.operands(), QueryKind::kStatus));
  // The job checks the chosen ranks, but a fence can only be described from all of them.
  const IdSet& chosen = target.query.ranks;
  if (!chosen.empty()) {
    RANKRUN_TRY(ask(target.job, {.ranks = chosen}));
  }
  const bool redraws = given.has("--watch") && !given.has("--json") && os::is_terminal(STDOUT_FILENO);
  for (bool first = true; first || given.has("--watch"); first = false) {
    if (!first) sleep(1);
    const Result<std::string> text = status_of(target, given);
    const bool ended_while_watched = !text && !first && !is_present(target.job);
    if (ended_while_watched) return 0;
    if (!text) return fail(text.error());
    std::string separator = first ? "" : "\n";
    if (redraws) separator = kClearScreen;
    RANKRUN_TRY(show(separator + *text));
  }
  return 0;
}

Result<int> run_stacks(const Arguments& arguments) {
  constexpr uint32_t kMaxSamples = 100;
  constexpr useconds_t kTimeBetweenSamples = 500'000;
  RANKRUN_ASSIGN(const Words given, Words::parse(arguments, kStacksOptions));
  const std::string asked = given.value("--samples").value_or("1");
  const uint32_t count = parse_integer<uint32_t>(asked).value_or(0);
  if (count == 0 || count > kMaxSamples)
    return fail(format("--samples needs a number from 1 to {}, not {}", kMaxSamples, in_quotes(asked)));
  RANKRUN_ASSIGN(Target target, target_of(given, given.operands(), QueryKind::kStacks));

  std::vector<wire::JobView> earlier;
  while (earlier.size() + 1 < count) {
    RANKRUN_ASSIGN(earlier.emplace_back(), ask(target.job, target.query));
    usleep(kTimeBetweenSamples);
  }
  target.query.with_side_stacks = given.has("--threads");
  RANKRUN_ASSIGN(const wire::JobView job, ask(target.job, target.query));
  const bool whole = given.has("--full");
  return show(given.has("--json") ? views::stacks_json(job, whole, earlier).text()
                                  : views::stacks_text(job, whole, earlier));
}

Result<int> run_release(const Arguments& arguments) {
  RANKRUN_ASSIGN(const Words given, Words::parse(arguments, kPsOptions));
  RANKRUN_ASSIGN(const Target target, target_of(given, given.operands(), QueryKind::kRelease));
  RANKRUN_ASSIGN(const wire::JobView job, ask(target.job, target.query));
  return confirm(given, target, job);
}

Result<int> run_signal(const Arguments& arguments) {
  Arguments plain = arguments;
  if (!plain.empty() && plain[0].starts_with('-') && parse_signal(plain[0].substr(1)))
    plain[0].erase(0, 1);  // as kill takes it
  RANKRUN_ASSIGN(const Words given, Words::parse(plain, kSignalOptions));
  Arguments operands = given.operands();
  if (operands.empty()) return fail("rankctl signal needs a signal", "Try: rankctl signal USR1");
  if (operands.size() == 2 && !parse_signal(operands[0]))
    std::swap(operands[0], operands[1]);  // the job may come first
  const auto number = parse_signal(operands[0]);
  if (!number)
    return fail(format("{} is not a signal", in_quotes(given.operands()[0])),
                "Give a name such as USR1, or a number.");
  RANKRUN_ASSIGN(Target target, target_of(given, {operands.begin() + 1, operands.end()}, QueryKind::kSignal));
  target.query.signal_number = *number;
  RANKRUN_ASSIGN(const wire::JobView job, ask(target.job, target.query));
  return confirm(given, target, job);
}

Result<int> run_kill(const Arguments& arguments) {
  constexpr Duration kLongestWait = std::chrono::seconds(15);
  RANKRUN_ASSIGN(const Words given, Words::parse(arguments, kSignalOptions));
  RANKRUN_ASSIGN(const Target target, target_of(given, given.operands(), QueryKind::kKill));
  RANKRUN_ASSIGN(const wire::JobView job, ask(target.job, target.query));
  // So that the next command of a script finds the job gone, unless it has a long grace time.
  const bool ends_whole_job = target.query.ranks.empty();
  const Instant deadline = os::now() + kLongestWait;
  while (ends_whole_job && is_present(target.job) && os::now() < deadline) usleep(20'000);
  return confirm(given, target, job);
}

}  // namespace rankrun::ctl
