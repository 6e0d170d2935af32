#include "frontend/launch.h"

#include <unistd.h>

#include <csignal>

#include "agent/signal_sorter.h"
#include "frontend/dry_run.h"
#include "frontend/explanation.h"
#include "frontend/report_file.h"
#include "os/clock.h"
#include "os/limits.h"

namespace rankrun::frontend {
namespace {

constexpr Duration kLeastReaderPatience = std::chrono::seconds(1);
// For the last message, to a stderr that may be as stuck as stdout.
constexpr Duration kTimeForLastMessage{100};

}  // namespace

Launch::Launch(os::Loop& loop, os::Signals& signals, const cli::Request& request, LaunchPlan plan, Tree& tree)
    : loop_(loop),
      request_(request),
      plan_(std::move(plan)),
      tree_(tree),
      outputs_(
          loop, request, tree.names(), [this] { advance(); },
          [this](const Error& error) { on_failure(error); }),
      input_(
          loop, [this](wire::Input input) { jobs_.first().send(std::move(input)); },
          [this](const Error& error) { on_failure(error); }),
      jobs_(loop, request, tree, outputs_, launched_at_, [this] { advance(); }),
      milestones_{.planned = os::uptime()},
      time_limit_(loop, [this] { tree_.cancel(job::explain_timeout(*request_.timeout)); }),
      reader_timer_(loop, [this] { check_reader(); }),
      pulse_(loop, [this] { pulse_.start(os::kClockPulse); }) {
  signals.on_signal([this](os::CaughtSignal caught) { on_signal(caught); });
}

void Launch::offer_descriptors() {
  plan::JobSpec spec = *plan_.spec;
  descriptors_ = ranks::DescriptorOffer::open(loop_, spec.streams);
  if (descriptors_) plan_.spec = Shared(std::move(spec));
}

void Launch::run() {
  os::use_all_open_files();
  // In a pool and under Slurm, an agent runs the ranks of this host too.
  if (plan_.spec->inherited.environment.has(kPoolVariable) ||
      (!plan_.own_host && !plan_.spec->scheduler.empty()))
    offer_descriptors();
  if (request_.timeout || request_.diagnosis.silence_limit) pulse_.start(os::kClockPulse);
  if (request_.timeout) time_limit_.start(*request_.timeout);
  if (!plan_.tree.below.empty() || !plan_.own_host || plan_.spec->inherited.environment.has(kPoolVariable)) {
    early_port_ = inspect::ControlPort::open(loop_, plan_.spec->id, [this](const wire::Query& query) {
      early_port_->answer({.request_id = query.request_id,
                           .job = view_before_start(*plan_.spec, plan_.names, os::now() - launched_at_)});
      if (query.kind == wire::Query::Kind::kKill) tree_.cancel(killed_by_rankctl());
    });
  }
  const auto on_down = [this] {
    tree_down_ = true;
    advance();
  };
  tree_.place_first(kFirstJob, plan_.spec,
                    {[this](wire::Envelope envelope) { receive(std::move(envelope)); },
                     [this](const Error& note) { outputs_.say(note); },
                     [this](const std::string& text) { outputs_.show_waiting(text); },
                     [this](const std::string& text) { log(text); }, on_down,
                     [this](std::string text) { outputs_.print(std::move(text)); }},
                    [this](const auto& placed) { on_placed(placed); });
  loop_.run();
  exit();
}

void Launch::log(const std::string& text) {
  if (request_.verbose) outputs_.say({format("[{} ms] {}", (os::now() - launched_at_).count(), text)});
}

void Launch::on_placed(const tl::expected<Shared<plan::JobSpec>, job::Cause>& placed) {
  time_limit_.stop();
  early_port_.reset();
  if (placed) {
    plan_.spec = *placed;
    plan_.names = tree_.names();
    milestones_.agents_up = os::uptime();
    log("every agent is up");
    jobs_.begin(*placed, [this] { return before_start(); });
  } else {
    start_cause_ = placed.error();
    advance();
  }
}

Result<> Launch::before_start() {
  if (!request_.diagnosis.report_file.empty()) {
    RANKRUN_TRY(check_report_path(request_.diagnosis.report_file));
  }
  milestones_.ready = os::uptime();
  log("every host is ready; starting the ranks");
  const plan::JobSpec& spec = *plan_.spec;
  input_.serve(spec.layout.hosts_of(spec.streams.input_ranks));
  return {};
}

void Launch::receive(wire::Envelope envelope) {
  if (const auto* prepared = std::get_if<wire::Prepared>(&envelope.message);
      prepared != nullptr && plan_.spec->only_inspect) {
    findings_[prepared->host] = prepared->findings;
  }
  if (const auto* ended = std::get_if<wire::Ended>(&envelope.message)) input_.note_used(ended->input_used);
  if (const auto* taken = std::get_if<wire::InputTaken>(&envelope.message)) {
    input_.receive(*taken);
  } else {
    jobs_.receive(std::move(envelope));
  }
}

void Launch::on_signal(os::CaughtSignal caught) {
  const int number = caught.number;
  if (os::is_ending_signal(number)) {
    interrupted_at_terminal_ |= number == SIGINT && caught.from_terminal;
    if (winding_up_ && end_requested_ && number == SIGINT) reader_given_up_ = true;
    if (winding_up_ && !outputs_.is_written()) late_cause_ = job::explain_interruption(number);
    end_requested_ = true;
    tree_.cancel(job::explain_interruption(number));
    const bool by_scheduler = agent::is_from_scheduler(caught, !plan_.spec->scheduler.empty());
    jobs_.for_each([&](RunningJob& job) { job.supervisor().interrupt(number, os::now(), by_scheduler); });
  } else if (number == SIGTSTP) {
    forward_signal(SIGSTOP);
    const auto stop = [this, caught] {
      if (!os::stop_self(caught.from_terminal)) forward_signal(SIGCONT);
    };
    // Two turns later: the order passes to the agent, and from there to the local job.
    loop_.defer([this, stop] { loop_.defer(stop); });
  } else {
    forward_signal(number);
  }
  advance();
}

void Launch::forward_signal(int number) {
  jobs_.for_each([&](RunningJob& job) { job.supervisor().forward_signal(number); });
}

void Launch::on_failure(const Error& error) {
  bool is_taken = false;
  jobs_.for_each([&](RunningJob& job) {
    if (!job.supervisor().is_over() && !std::exchange(is_taken, true))
      job.supervisor().fail(error, os::now());
  });
  if (!is_taken) outputs_.say(error);
  if (!is_taken && !late_cause_) late_cause_ = job::Cause{error};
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
  if (is_stuck && !jobs_.any(&job::Supervisor::has_processes)) {
    reader_given_up_ = true;
    jobs_.for_each([](RunningJob& job) { job.supervisor().abandon_output(); });
    outputs_.say(
        {"the reader of the output takes nothing, so the rest of it is dropped; --grace gives it longer"});
  }
  advance();
}

// Takes whatever step the last event has made possible.
void Launch::advance() {
  jobs_.advance();
  if (!winding_up_ && (start_cause_ || jobs_.is_over())) wind_up();

  end_requested_ |= jobs_.any(&job::Supervisor::is_end_requested);
  if (end_requested_ && !reader_timer_.is_running()) {
    last_progress_ = outputs_.progress();
    reader_timer_.start(reader_given_up_ ? kTimeForLastMessage
                                         : std::max(request_.grace.time, kLeastReaderPatience));
  }

  if (!tree_down_ || !outputs_.is_written()) return;
  loop_.run_posted();  // a write that has just failed
  outputs_.close_files();
  if (outputs_.is_written()) exit();
}

void Launch::wind_up() {
  winding_up_ = true;
  input_.finish();
  outputs_.finish();
  if (plan_.spec->only_inspect && status() == 0) {
    if (request_.dry_run) outputs_.print(dry_run_text(request_, plan_, findings_));
    if (!request_.policy.explained.empty()) outputs_.print(explanation_text(request_, plan_, findings_));
  }
  milestones_.ended = os::uptime();
  // After rankrun's own failure, such as a missing libpmix, the ranks are not to blame for the lack of
  // contact.
  const bool could_serve = jobs_.has_begun() && status() != kStatusOwnFailure;
  if (const auto warning = could_serve ? jobs_.first().diagnosis().singleton_warning() : std::nullopt)
    outputs_.say(*warning);
  outputs_.say_cause(jobs_.verdict());
  if (request_.verbose) log("phases: " + views::phases_text(record()));
  log(format("the job has ended with status {}", status()));
  tree_.shut_down();
}

std::optional<job::Cause> Launch::first_cause() const {
  const std::optional<job::Cause> cause = start_cause_ ? start_cause_ : jobs_.first_cause();
  return late_cause_ && (!cause || cause->status == 0) ? late_cause_ : cause;
}

int Launch::status() const {
  const auto cause = first_cause();
  return cause ? cause->status : 0;
}

views::JobRecord Launch::record() const {
  const int64_t began_at_ms = os::wall_clock_ms() - os::uptime().count() / 1000;
  return {jobs_.has_begun() ? jobs_.first().diagnosis().final_view()
                            : view_before_start(*plan_.spec, plan_.names, os::now() - launched_at_),
          plan_.spec->starter,
          began_at_ms,
          milestones_,
          status(),
          first_cause(),
          jobs_.has_begun() ? jobs_.first().supervisor().lost_hosts() : IdSet()};
}

void Launch::exit() {
  if (const std::string& path = request_.diagnosis.report_file; !path.empty()) {
    const auto written = write_report(path, record(), outputs_.has_file(path));
    if (!written && check_report_path(path)) os::write_all(STDERR_FILENO, render(written.error()));
    if (!written && !late_cause_) late_cause_ = job::Cause{written.error()};
  }
  // Only a command that dies of Ctrl-C makes the shell leave the loop or script that it is in.
  if (interrupted_at_terminal_ && status() == kStatusSignalBase + SIGINT) os::die_of(SIGINT);
  os::exit_now(status());
}

}  // namespace rankrun::frontend
