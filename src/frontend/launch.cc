#include "frontend/launch.h"

#include <unistd.h>

#include <csignal>

#include "frontend/dry_run.h"
#include "frontend/explanation.h"
#include "frontend/report_file.h"
#include "job/exit_rule.h"
#include "os/clock.h"
#include "os/limits.h"

namespace rankrun::frontend {
namespace {

constexpr wire::JobKey kJob = 1;
constexpr Duration kLeastReaderPatience = std::chrono::seconds(1);
// For the last message, to a stderr that may be as stuck as stdout.
constexpr Duration kTimeForLastMessage{100};

agent::TreeSetup with_log(agent::TreeSetup setup, std::function<void(const std::string&)> log) {
  setup.log = std::move(log);
  return setup;
}

LaunchPlan with_records(LaunchPlan plan, const cli::Request& request) {
  if (!request.verbose && request.diagnosis.report_file.empty()) return plan;
  plan::JobSpec spec = *plan.spec;
  spec.keeps_records = true;
  plan.spec = Shared(std::move(spec));
  return plan;
}

}  // namespace

Launch::Launch(os::Loop& loop, os::Signals& signals, const cli::Request& request, LaunchPlan plan)
    : loop_(loop),
      request_(request),
      plan_(with_records(std::move(plan), request)),
      outputs_(
          loop, request, *plan_.spec, plan_.names, [this] { advance(); },
          [this](const Error& error) { on_failure(error); }),
      input_(
          loop, [this](wire::Input input) { send({kJob, std::move(input)}); },
          [this](const Error& error) { on_failure(error); }),
      agent_(loop, signals, with_log(std::move(plan_.tree), [this](const std::string& text) { log(text); }),
             plan_.own_host,
             {.send = [this](wire::Envelope envelope) { receive(std::move(envelope)); },
              .finished =
                  [this] {
                    tree_down_ = true;
                    advance();
                  }}),
      tree_start_(
          plan_.names, request.tree.start_timeout, *this, [this] { return agent_.children().stalled(); },
          launched_at_),
      supervisor_(kJob, plan_.spec, plan_.names, {request.tree.start_timeout, request.grace, request.timeout},
                  *this),
      diagnosis_(
          loop, request, plan_.spec, plan_.names, supervisor_, outputs_,
          {[this](wire::Message message) { send({kJob, std::move(message)}); }, [this] { advance(); }}),
      milestones_{.planned = os::uptime()},
      timer_(loop, [this] { on_time(); }),
      reader_timer_(loop, [this] { check_reader(); }) {
  signals.on_signal([this](os::CaughtSignal caught) { on_signal(caught); });
}

void Launch::run() {
  os::use_all_open_files();
  agent_.start();
  advance();
  loop_.run();
  exit();
}

void Launch::log(const std::string& text) {
  if (request_.verbose) say({format("[{} ms] {}", (os::now() - launched_at_).count(), text)});
}

void Launch::send(wire::Envelope envelope) {
  loop_.defer([this, envelope = std::move(envelope)]() mutable { agent_.from_parent(std::move(envelope)); });
}

void Launch::say(const Error& note) {
  if (!job_begun_ && !start_cause_ && tree_start_.result().value_or(0) != 0)
    start_cause_ = job::Cause{note, "start"};
  outputs_.say(note);
}

bool Launch::examine() {
  diagnosis_.examine_condemned_job();
  return true;
}

Result<> Launch::before_start() {
  if (!request_.diagnosis.report_file.empty()) {
    RANKRUN_TRY(check_report_path(request_.diagnosis.report_file));
  }
  milestones_.ready = os::uptime();
  diagnosis_.job_started();
  log("every host is ready; starting the ranks");
  RANKRUN_TRY(outputs_.open_files());
  const plan::JobSpec& spec = *plan_.spec;
  if (spec.streams.input_inherited || spec.streams.input_ranks.empty()) return {};
  return input_.start(spec.layout.hosts_of(spec.streams.input_ranks));
}

void Launch::receive(wire::Envelope envelope) {
  if (auto* output = std::get_if<wire::Output>(&envelope.message)) {
    debt_.add(job::cost_of(*output));
    diagnosis_.note_activity();
    outputs_.add(std::move(*output));
    give_credit();
    return;
  }
  if (diagnosis_.receive(envelope.message)) return;
  if (const auto* prepared = std::get_if<wire::Prepared>(&envelope.message);
      prepared != nullptr && plan_.spec->only_inspect) {
    findings_[prepared->host] = prepared->findings;
  }
  if (const auto* taken = std::get_if<wire::InputTaken>(&envelope.message)) {
    input_.receive(*taken);
  } else if (job_begun_) {
    supervisor_.receive(envelope.message, os::now());
  } else {
    tree_start_.receive(envelope.message, os::now());
  }
  loop_.defer([this] { advance(); });
}

void Launch::give_credit() {
  if (!outputs_.has_room()) return;
  if (const auto credit = debt_.take_if_due()) send({kJob, *credit});
}

void Launch::on_signal(os::CaughtSignal caught) {
  if (os::is_ending_signal(caught.number)) {
    interrupted_at_terminal_ |= caught.number == SIGINT && caught.from_terminal;
    if (winding_up_ && hurried_ && caught.number == SIGINT) reader_given_up_ = true;
    if (winding_up_ && !outputs_.is_written()) late_cause_ = job::explain_interruption(caught.number);
    hurried_ = true;
    tree_start_.cancel(job::explain_interruption(caught.number));
    if (job_begun_) supervisor_.interrupt(caught.number, os::now());
  } else if (caught.number == SIGTSTP) {
    supervisor_.forward_signal(SIGSTOP);
    // Two turns later: the order passes to the agent, and from there to the local job.
    loop_.defer([this] { loop_.defer(os::stop_self); });
  } else {
    if (caught.number == SIGCONT) diagnosis_.note_activity();
    supervisor_.forward_signal(caught.number);
  }
  advance();
}

void Launch::on_failure(const Error& error) {
  if (job_begun_ && !supervisor_.is_over()) {
    supervisor_.fail(error, os::now());
  } else {
    say(error);
    if (!late_cause_) late_cause_ = job::Cause{error};
  }
  advance();
}

void Launch::on_time() {
  const Instant now = os::now();
  if (job_begun_) {
    supervisor_.on_time(now);
  } else if (request_.timeout && now >= launched_at_ + *request_.timeout) {
    tree_start_.cancel(job::explain_timeout(*request_.timeout));
  } else {
    tree_start_.on_time(now);
  }
  advance();
}

// After a signal or a time limit, a reader that takes nothing must not keep rankrun alive.
void Launch::check_reader() {
  if (reader_given_up_) {
    if (tree_down_) exit();
    reader_timer_.start(kTimeForLastMessage);
    return;
  }
  const bool is_stuck =
      std::exchange(last_progress_, outputs_.progress()) == outputs_.progress() && !outputs_.is_written();
  if (is_stuck && !supervisor_.has_processes()) {
    reader_given_up_ = true;
    supervisor_.abandon_output();
    say({"the reader of the output takes nothing, so the rest of it is dropped"});
  }
  advance();
}

// Takes whatever step the last event has made possible.
void Launch::advance() {
  if (!job_begun_ && supervisor_.is_over()) tree_start_.cancel(supervisor_.verdict());  // by rankctl kill
  if (!job_begun_ && !supervisor_.is_over() && tree_start_.result() == 0) {
    job_begun_ = true;
    milestones_.agents_up = os::uptime();
    log("every agent is up");
    supervisor_.begin(launched_at_, os::now());
  }
  give_credit();
  if (!winding_up_ && (job_begun_ ? supervisor_.is_over() : tree_start_.result().has_value())) wind_up();

  hurried_ |= supervisor_.is_hurried();
  if (hurried_ && !reader_timer_.is_running()) {
    last_progress_ = outputs_.progress();
    reader_timer_.start(reader_given_up_ ? kTimeForLastMessage
                                         : std::max(request_.grace, kLeastReaderPatience));
  }
  if (job_begun_) {
    timer_.start_at(supervisor_.deadline());
  } else if (!winding_up_) {
    timer_.start_at(job::earlier(tree_start_.deadline(), request_.timeout
                                                             ? std::optional(launched_at_ + *request_.timeout)
                                                             : std::nullopt));
  }

  if (!tree_down_ || !outputs_.is_written()) return;
  loop_.run_posted();  // a write that has just failed
  outputs_.close_files();
  if (outputs_.is_written()) exit();
}

void Launch::wind_up() {
  winding_up_ = true;
  timer_.stop();
  outputs_.finish();
  if (plan_.spec->only_inspect && status() == 0) {
    if (request_.dry_run) outputs_.print(dry_run_text(request_, plan_, findings_));
    if (!request_.policy.explained.empty()) outputs_.print(explanation_text(request_, plan_, findings_));
  }
  milestones_.ended = os::uptime();
  if (const auto warning = diagnosis_.singleton_warning()) say(*warning);
  if (job_begun_) say(supervisor_.verdict());
  if (request_.verbose) log("phases: " + job::phases_text(record()));
  log(format("the job has ended with status {}", status()));
  send({wire::kTree, wire::Shutdown{}});
}

job::JobRecord Launch::record() const {
  std::optional<job::Cause> cause = job_begun_ ? supervisor_.first_cause() : start_cause_;
  if (late_cause_ && (!cause || cause->status == 0)) cause = late_cause_;
  const int64_t began_at_ms = os::wall_clock_ms() - os::uptime().count() / 1000;
  return {diagnosis_.final_view(), plan_.spec->starter, began_at_ms, milestones_, status(), cause};
}

int Launch::status() const {
  const int first =
      job_begun_ ? supervisor_.verdict().status : tree_start_.result().value_or(kStatusOwnFailure);
  return first != 0 || !late_cause_ ? first : late_cause_->status;
}

void Launch::exit() {
  if (const std::string& path = request_.diagnosis.report_file; !path.empty()) {
    const auto written = write_report(path, record());
    if (!written && check_report_path(path)) os::write_all(STDERR_FILENO, render(written.error()));
    if (!written && !late_cause_) late_cause_ = job::Cause{written.error()};
  }
  // Only a command that dies of Ctrl-C makes the shell leave the loop or script that it is in.
  if (interrupted_at_terminal_ && status() == kStatusSignalBase + SIGINT) os::die_of(SIGINT);
  os::exit_now(status());
}

}  // namespace rankrun::frontend
