#include "job/launch_logic.h"

#include <algorithm>
#include <csignal>

namespace rankrun::job {
namespace {

constexpr Duration kLeastPatience = std::chrono::seconds(1);
// For the last message, to a stderr that may be as stuck as stdout.
constexpr Duration kTimeForLastMessage{100};
constexpr Duration kTimeBetweenLooksAtFiles = std::chrono::seconds(1);

std::string name_file(const FileCall& call) {
  return format("the file {}{}", in_quotes(call.path), call.host.empty() ? "" : " on " + call.host);
}

Error gave_up_on(const FileCall& call, std::string_view consequence) {
  return {format("gave up waiting for {}{}", name_file(call), consequence),
          "Its file system may be hanging."};
}

}  // namespace

LaunchLogic::LaunchLogic(const HostNames& names, Deadlines deadlines, bool uses_files, FrontEnd& front_end,
                         plan::RestartRules restarts)
    : names_(names),

      front_end_(front_end),
      jobs_(std::make_unique<JobGroup>(names, deadlines, front_end)),
      attempts_(std::move(restarts), names, deadlines.launched_at),
      file_notice_(front_end) {
  if (uses_files) look_at_files_at_ = deadlines.launched_at + kTimeBetweenLooksAtFiles;
}

// ---- Events ----

void LaunchLogic::receive(wire::Envelope envelope, Instant now) {
  const auto* lost = std::get_if<wire::HostLost>(&envelope.message);
  if (lost != nullptr && phase_ == Phase::kRunning) {
    if (const std::optional<Error> line = attempts_.note_loss(*lost, jobs_->first().spec(), now))
      front_end_.say(*line);
  }
  jobs_->receive(std::move(envelope), now);
}

void LaunchLogic::interrupt(int signal_number, Instant now, bool by_scheduler) {
  // Only Ctrl-C escalates: programs such as timeout send their one SIGTERM twice.
  const bool insists = signal_number == SIGINT && (end_request_ || jobs_->is_end_requested());
  const Cause cause = explain_interruption(signal_number);
  request_end(cause);
  if (phase_ == Phase::kRunning) {
    jobs_->interrupt(signal_number, now, by_scheduler);
  } else if (phase_ == Phase::kClosing || phase_ == Phase::kReporting) {
    if (insists) give_up_file(now);
  } else {
    if (phase_ == Phase::kDraining && !front_end_.is_written()) late_cause_ = cause;
    is_output_given_up_ |= insists;
    if (insists) expect_progress(now);
  }
}

void LaunchLogic::request_end(const Cause& cause) {
  if (!end_request_) end_request_ = cause;
}

void LaunchLogic::fail(const Error& error, Instant now) {
  has_failed_itself_ = true;
  if (Supervisor* job = jobs_->unfinished_job()) {
    job->fail(error, now);
  } else {
    front_end_.say(error);
    if (!late_cause_) late_cause_ = Cause{error};
  }
}

void LaunchLogic::files_closed(Instant now) {
  if (phase_ == Phase::kClosing) enter(Phase::kReporting, now);
}

void LaunchLogic::report_written(Instant now) {
  if (phase_ == Phase::kReporting) enter(Phase::kLeaving, now);
}

// ---- From phase to phase ----

void LaunchLogic::advance(Instant now) {
  jobs_->advance(now);
  if (phase_ == Phase::kRunning && jobs_->is_over()) end_attempt(now);
  if (phase_ == Phase::kDraining && is_tree_down_) {
    if (front_end_.is_written()) {
      enter(Phase::kClosing, now);
    } else if (is_output_given_up_) {
      enter(Phase::kReporting, now);  // a file that is still being written cannot be closed
    }
  }
  if (phase_ == Phase::kLeaving && front_end_.is_written()) enter(Phase::kOver, now);
  if (!check_progress_at_ && (end_request_ || jobs_->is_end_requested())) expect_progress(now);
}

void LaunchLogic::end_attempt(Instant now) {
  const Supervisor& first = jobs_->first();
  const bool is_end_requested = end_request_ || has_failed_itself_ || jobs_->is_end_requested();
  Attempts::Decision decision = attempts_.conclude(
      {first.spec(), jobs_->first_cause(), first.has_started(), is_end_requested, first.evicted_hosts()},
      now);
  if (decision.next) {
    restart(std::move(decision));
  } else {
    wind_up(decision.note);
  }
}

void LaunchLogic::restart(Attempts::Decision decision) {
  lost_earlier_ = lost_hosts();
  Deadlines deadlines = jobs_->deadlines();
  deadlines.launched_at += jobs_->first().time_suspended();
  front_end_.abandon_file_work();
  front_end_.say_cause(jobs_->verdict());
  front_end_.say(decision.note);
  front_end_.end_attempt();

  const wire::JobKey key = jobs_->last_key() + 1;
  const Shared<plan::JobSpec> spec(std::move(*decision.next));
  jobs_ = std::make_unique<JobGroup>(names_, deadlines, front_end_, key);
  jobs_->begin(spec, decision.not_before);
  front_end_.place_again(key, spec);
}

IdSet LaunchLogic::lost_hosts() const {
  IdSet hosts = lost_earlier_;
  hosts.add(jobs_->first().lost_hosts());
  return hosts;
}

void LaunchLogic::wind_up(const Error& note) {
  phase_ = Phase::kDraining;
  const std::optional<FileCall> opening =
      jobs_->first().has_started() ? std::nullopt : front_end_.file_call();
  front_end_.abandon_file_work();
  front_end_.finish_output();
  if (opening) front_end_.say(gave_up_on(*opening, ", so no rank was started"));
  front_end_.say_cause(jobs_->verdict());
  if (!note.message.empty()) front_end_.say(note);
  front_end_.shut_down_tree();
}

void LaunchLogic::enter(Phase phase, Instant now) {
  phase_ = phase;
  file_notice_.end();
  last_file_call_.reset();
  if (phase == Phase::kClosing) front_end_.close_files();
  if (phase == Phase::kReporting) front_end_.write_report();
  if (phase == Phase::kOver) front_end_.exit(status());
  if (check_progress_at_) expect_progress(now);  // each phase has all the patience
}

std::optional<Cause> LaunchLogic::first_cause() const {
  std::optional<Cause> cause = jobs_->first_cause();
  const bool is_success = !cause || cause->status == 0;
  return is_success && late_cause_ ? late_cause_ : cause;
}

int LaunchLogic::status() const {
  const std::optional<Cause> cause = first_cause();
  return cause ? cause->status : 0;
}

// ---- Readers and files that take too long ----

std::optional<Instant> LaunchLogic::deadline() const {
  if (phase_ == Phase::kOver) return std::nullopt;
  return earlier(jobs_->deadline(), earlier(check_progress_at_, look_at_files_at_));
}

void LaunchLogic::on_time(Instant now) {
  jobs_->on_time(now);
  if (has_passed(look_at_files_at_, now)) look_at_files(now);
  if (has_passed(check_progress_at_, now)) check_progress(now);
}

void LaunchLogic::look_at_files(Instant now) {
  look_at_files_at_ = now + kTimeBetweenLooksAtFiles;
  const std::optional<FileCall> call = front_end_.file_call();
  const bool has_stalled = call && call == last_file_call_;
  last_file_call_ = call;
  if (!has_stalled) {
    file_notice_.begin(now);
  } else if (check_progress_at_) {
    file_notice_.end();  // its lines would count as progress
  } else if (has_passed(jobs_->deadlines().time_limit(), now) && !jobs_->has_processes()) {
    // A job whose ranks have ended has kept its limit, and may wait for a reader, but not for a stalled file.
    request_end(explain_timeout(*jobs_->deadlines().timeout));
  } else if (has_passed(file_notice_.deadline(), now)) {
    file_notice_.show(now, name_file(*call));
  }
}

Duration LaunchLogic::patience() const {
  if (phase_ == Phase::kLeaving && is_output_given_up_) return kTimeForLastMessage;
  return std::max(jobs_->deadlines().grace.time, kLeastPatience);
}

void LaunchLogic::expect_progress(Instant now) {
  last_progress_ = front_end_.progress();
  check_progress_at_ = now + patience();
}

void LaunchLogic::check_progress(Instant now) {
  const bool has_moved = front_end_.progress() != last_progress_;
  expect_progress(now);
  if (phase_ == Phase::kLeaving) {
    if (is_output_given_up_ || !has_moved) enter(Phase::kOver, now);
  } else if (has_moved) {
    return;
  } else if (phase_ == Phase::kClosing || phase_ == Phase::kReporting) {
    give_up_file(now);
  } else if (!is_output_given_up_ && !jobs_->has_processes() && !front_end_.is_written()) {
    give_up_output(now);
  }
}

// A success must not hide that something was given up.
void LaunchLogic::fail_for_end_request(Instant now) {
  if (status() != 0) return;
  // A job that has aborted with 0 keeps no other cause, though its time limit or rankctl asked for the end.
  if (has_passed(jobs_->deadlines().time_limit(), now))
    request_end(explain_timeout(*jobs_->deadlines().timeout));
  late_cause_ = end_request_.value_or(Cause{{"the job's output or report is incomplete"}});
  front_end_.say(*late_cause_);
}

void LaunchLogic::give_up_output(Instant now) {
  is_output_given_up_ = true;
  jobs_->abandon_output();
  if (const std::optional<FileCall> call = front_end_.file_call()) {
    front_end_.say(gave_up_on(*call, ", so the rest of the output is dropped"));
  } else {
    front_end_.say(
        {"the reader of the output takes nothing, so the rest of it is dropped; --grace gives it longer"});
  }
  fail_for_end_request(now);
}

void LaunchLogic::give_up_file(Instant now) {
  if (const std::optional<FileCall> call = front_end_.file_call()) front_end_.say(gave_up_on(*call, ""));
  front_end_.abandon_file_work();
  fail_for_end_request(now);
  enter(phase_ == Phase::kClosing ? Phase::kReporting : Phase::kLeaving, now);
}

}  // namespace rankrun::job
