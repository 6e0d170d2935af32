#include "sweep/runner.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/signal_names.h"
#include "frontend/submission.h"
#include "os/files.h"
#include "os/limits.h"
#include "os/terminal.h"
#include "sweep/job_request.h"
#include "sweep/stall_watch.h"

namespace rankrun::sweep {
namespace {

constexpr size_t kMaxRefusalsAtOnce = 64;
constexpr size_t kMaxFailuresListed = 20;
constexpr Duration kTimeBetweenSyncs = std::chrono::seconds(10);
// A scheduler signals a job's processes one by one, so a rank can have exited of it before its agent is told.
constexpr Duration kTimeToHearOfTerm = std::chrono::seconds(1);
constexpr auto kOutputEndings = std::to_array<std::string_view>({".out", ".err"});

size_t room_for_attempts() {
  constexpr uint64_t kOwnDescriptors = 32;
  constexpr uint64_t kDescriptorsOfAttempt = 4;
  const uint64_t limit = os::use_all_open_files();
  return std::max<uint64_t>((limit - std::min(limit, kOwnDescriptors)) / kDescriptorsOfAttempt, 1);
}

}  // namespace

Runner::Runner(os::Loop& loop, os::Signals& signals, std::shared_ptr<pool::PoolLink> link, Sweep sweep)
    : loop_(loop),
      link_(std::move(link)),
      sweep_(std::move(sweep)),
      most_attempts_(room_for_attempts()),
      is_on_terminal_(os::is_terminal(STDERR_FILENO)),
      next_turn_(loop, [this] { advance(); }),
      hold_timer_(loop, [this] { finish_held(); }),
      ticker_(loop, [this] { tick(); }) {
  signals.on_signal([this](os::CaughtSignal caught) { on_signal(caught); });
}

std::optional<os::CaughtSignal> Runner::run() {
  watch_for_stall(sweep_.folder.path_of(""));
  next_turn_.start(Duration());
  tick();
  loop_.run();
  sweep_.folder.note_ending();
  show_progress("");
  for (const auto& [line, failure] : failures_) say(failure);
  if (failure_count_ > failures_.size())
    say({format("{} more failed: see {}", failure_count_ - failures_.size(),
                printable(sweep_.folder.path_of("results.jsonl")))});
  return interruption_;
}

// A turn of its own, so that no launch is made or destroyed from inside another's call.
void Runner::advance() {
  loop_.run_posted();
  loop_.defer([this, finished = std::make_shared<Attempts>(std::move(finished_))] {
    start_jobs();
    if (has_given_up_) cancel_waiting();
    if (attempts_.empty()) loop_.stop();
  });
  finished_.clear();
}

void Runner::start_jobs() {
  while (!has_given_up_ && !interruption_ && attempts_.size() < most_attempts_) {
    const std::optional<size_t> job = sweep_.queue.next();
    if (!job) return;
    const Result<> reserved = sweep_.folder.reserve(reserved_ + result_line_size(sweep_.jobs[*job]));
    if (!reserved && !attempts_.empty()) return;  // each result takes less room than it has set aside
    const Result<> started = reserved.and_then([&] { return start_next(*job); });
    if (!started) give_up(started.error());
    // A long run of lines that are refused must not keep the loop from its other work.
    if (finished_.size() >= kMaxRefusalsAtOnce && !attempts_.empty()) return;
  }
}

// Its errors are the sweep's, and not the job's.
Result<> Runner::start_next(size_t job) {
  RANKRUN_TRY(link_->inventory());
  const ListedJob& listed = sweep_.jobs[job];
  Result<cli::Request> request = request_of(listed, sweep_.caller);
  Attempt made{.job = job,
               .number = sweep_.queue.take(job),
               .request = request ? std::move(*request) : cli::Request()};
  const cli::Request& asked = made.request;
  const bool has_program = !asked.programs.empty() && !asked.programs.front().arguments.empty();
  made.stem = output_stem(
      asked.name.empty() && has_program ? base_name(asked.programs.front().arguments.front()) : asked.name,
      listed, made.number);
  for (size_t stream = 0; stream < made.files.size(); ++stream) {
    const std::string path = sweep_.folder.path_of(made.stem).append(kOutputEndings.at(stream));
    RANKRUN_ASSIGN(made.files.at(stream), os::create_or_open(path, O_WRONLY | O_APPEND | O_TRUNC));
    made.request.standard_fds.at(stream) = made.files.at(stream).get();
  }
  reserved_ += result_line_size(listed);
  const auto attempt = attempts_.insert(attempts_.end(), std::move(made));
  const Result<> launched = request ? launch(attempt) : fail(request.error());
  if (launched) return {};
  sweep_.queue.end_wait(job);
  os::write_all(attempt->files[1].get(), render(launched.error()));
  finish(attempt, {.began_at_ms = os::wall_clock_ms(),
                   .exit_status = launched.error().status,
                   .cause = job::Cause{launched.error()}});
  return {};
}

Result<> Runner::launch(Attempts::iterator attempt) {
  cli::Request& request = attempt->request;
  for (const std::string& warning : request.warnings)
    os::write_all(request.standard_fds[1], render({warning}));
  RANKRUN_ASSIGN(const plan::Inventory hosts, link_->inventory());
  std::vector<std::string> notes;
  RANKRUN_ASSIGN(frontend::LaunchPlan plan,
                 frontend::plan_with_policy(request, sweep_.caller, &hosts, notes));
  attempt->client = std::make_unique<pool::PoolClient>(loop_, link_, [this, attempt] {
    attempt->dequeued_at = os::now();
    sweep_.queue.end_wait(attempt->job);
    next_turn_.start(Duration());
  });
  RANKRUN_TRY(attempt->client->adopt(request, plan));
  attempt->launch =
      std::make_unique<frontend::Launch>(loop_, request, std::move(plan), *attempt->client, os::now());

  attempt->launch->start([this, attempt](const views::JobRecord& record) { on_end(attempt, record); });
  return {};
}

void Runner::on_end(Attempts::iterator attempt, const views::JobRecord& record) {
  attempt->has_ended = true;
  if (link_->offer().scheduler.empty() || !record.milestones.ready) return finish(attempt, record);
  held_.push_back({attempt, record, os::now() + kTimeToHearOfTerm});
  hold_timer_.start(Duration());
}

// A program that saves its state on TERM exits with 0, and yet has not finished.
void Runner::finish_held() {
  // Then there is nothing left to hear, and the scheduler's KILL may be close behind.
  const bool has_had_term = interruption_ && interruption_->number == SIGTERM;
  for (; !held_.empty() && (has_had_term || held_.front().until <= os::now()); held_.pop_front()) {
    auto& [attempt, record, until] = held_.front();
    const bool was_terminated =
        has_had_term ||
        link_->was_terminated_since(record.job.hosts, attempt->dequeued_at.value_or(Instant()));
    if (was_terminated) {
      record.cause = job::explain_interruption(SIGTERM);
      record.exit_status = record.cause->status;
    }
    finish(attempt, std::move(record));
  }
  if (!held_.empty()) hold_timer_.start(held_.front().until - os::now());
}

Ending Runner::ending_of(const views::JobRecord& record) const {
  if (record.exit_status == 0) return Ending::kSuccess;
  const job::Cause::Kind kind = record.cause ? record.cause->kind : job::Cause::Kind::kError;
  if (!link_->inventory()) return Ending::kCutShort;
  // Unless the sweep is ending too, the scheduler has only given a warning, or taken one host away.
  const bool came_after_term = !record.milestones.ready && record.exit_status == kStatusSignalBase + SIGTERM;
  if (kind == job::Cause::Kind::kInterrupted || (came_after_term && kind == job::Cause::Kind::kError))
    return interruption_ || has_given_up_ ? Ending::kCutShort : Ending::kMishap;
  if (kind == job::Cause::Kind::kLostHost || !record.lost_hosts.empty()) return Ending::kMishap;
  const bool is_hopeless = job::tells_of_bad_program(record.exit_status);
  // The user has ended it, with rankctl.
  const bool is_unwanted = kind == job::Cause::Kind::kKilled;
  return is_hopeless || is_unwanted || !record.milestones.dequeued ? Ending::kFinalFailure : Ending::kFailure;
}

void Runner::finish(Attempts::iterator attempt, views::JobRecord record) {
  const ListedJob& job = sweep_.jobs[attempt->job];
  const std::array files{attempt->stem + ".out", attempt->stem + ".err"};
  for (size_t stream = 0; stream < files.size(); ++stream) {
    // Some file systems report a failed write only now. The descriptor stays, so that its number is not used
    // again while the launch has it.
    if (close(dup(attempt->files.at(stream).get())) == 0 || record.exit_status != 0) continue;
    record.cause = job::Cause{os::system_failure("write to " + in_quotes(files.at(stream))).value()};
    record.exit_status = record.cause->status;
  }
  const Ending ending = ending_of(record);
  if (ending == Ending::kCutShort && !record.milestones.ready) {
    for (const std::string& file : files) unlink(sweep_.folder.path_of(file).c_str());
  } else {
    const Result<> stored = sweep_.folder.add(result_line(
        job, {attempt->request.name, attempt->number, files[0], files[1], record, link_->names()}));
    if (!stored) give_up(stored.error());
  }
  if (sweep_.queue.finish(attempt->job, ending)) note_failure(*attempt, record.cause.value_or(job::Cause()));
  if (ending == Ending::kCutShort && !link_->inventory()) give_up(link_->inventory().error());
  constexpr uint64_t kLeastRoom = 4096;
  if (record.exit_status == kStatusOwnFailure && !os::has_room(sweep_.folder.path_of(""), kLeastRoom))
    give_up({format("the disk of {} is full", in_quotes(sweep_.folder.path_of("")))});
  reserved_ -= result_line_size(job);
  finished_.splice(finished_.end(), attempts_, attempt);
  next_turn_.start(Duration());
}

void Runner::note_failure(const Attempt& attempt, const job::Cause& cause) {
  ++failure_count_;
  const ListedJob& job = sweep_.jobs[attempt.job];
  const std::string_view said =
      cause.exception.empty() ? split(trim(cause.last_lines), '\n').back() : cause.exception;
  // Such as a lack of memory. One that ends in a colon heads a long part, which the job's file has.
  const std::string_view reason = split(cause.advice, '\n').front();
  const bool has_reason = !reason.empty() && !reason.ends_with(':');
  failures_[job.line] = {format("{}:{}: {}", sweep_.source, job.line, cause.message),
                         format("{}\n{}{}Output: {}.out and .err", printable(trim(job.text)),
                                has_reason ? format("{}\n", reason) : "",
                                said.empty() ? "" : format("It said: {}\n", printable(said)),
                                printable(sweep_.folder.path_of(attempt.stem), SIZE_MAX))};
  if (failures_.size() > kMaxFailuresListed) failures_.erase(std::prev(failures_.end()));
}

// The last first, so that none moves up into slots that another leaves.
void Runner::cancel_waiting() {
  std::ranges::for_each(attempts_.rbegin(), attempts_.rend(), [](Attempt& attempt) {
    if (!attempt.dequeued_at) attempt.launch->on_signal({SIGTERM});
  });
}

void Runner::give_up(const Error& error) {
  if (std::exchange(has_given_up_, true)) return;
  next_turn_.start(Duration());
  say({error.message, "No further job is started. The same command goes on from here."});
}

void Runner::on_signal(os::CaughtSignal caught) {
  if (caught.number == SIGTSTP) {
    for (Attempt& attempt : attempts_) {
      if (!attempt.has_ended) attempt.launch->stop_ranks();
    }
    show_progress("");
    if (!os::stop_self(caught.from_terminal)) on_signal({SIGCONT});
    return;
  }
  if (os::is_ending_signal(caught.number) && !interruption_) {
    interruption_ = caught;
    sweep_.folder.note_ending();
    hold_timer_.start(Duration());
    say({"the sweep is ended by " + signal_text(caught.number), "The same command goes on from here."});
  }
  // The last first, so that those that wait have left the queue before any slots come free.
  std::ranges::for_each(attempts_.rbegin(), attempts_.rend(), [&](Attempt& attempt) {
    if (!attempt.has_ended) attempt.launch->on_signal(caught);
  });
}

void Runner::tick() {
  ticker_.start(os::kClockPulse);
  note_loop_turn();
  const Instant now = os::now();
  if (is_on_terminal_)
    show_progress(sweep_.queue.progress_text(
        attempts_.size() - std::min(attempts_.size(), sweep_.queue.waiting_count() + held_.size()),
        now - began_at_));
  if (now - synced_at_ < kTimeBetweenSyncs) return;
  synced_at_ = now;
  if (const Result<> synced = sweep_.folder.sync(); !synced) give_up(synced.error());
}

void Runner::say(const Error& note) {
  show_progress("");
  os::write_all(STDERR_FILENO, render(note));
}

void Runner::show_progress(std::string_view text) {
  if (!is_on_terminal_) return;
  const size_t columns = os::terminal_size(STDERR_FILENO).columns;
  os::write_all(STDERR_FILENO, format("\r\x1b[K{}", text.substr(0, columns - 1)));  // 0 columns: unknown
}

}  // namespace rankrun::sweep
