#include "frontend/launch.h"

#include <csignal>

#include "agent/signal_sorter.h"
#include "frontend/dry_run.h"
#include "frontend/explanation.h"
#include "frontend/report_file.h"
#include "frontend/spawned_job.h"
#include "os/clock.h"
#include "os/limits.h"
#include "os/terminal.h"
#include "views/status_view.h"

namespace rankrun::frontend {
namespace {

bool uses_files(const cli::Request& request) {
  return !request.output_pattern.empty() || !request.error_pattern.empty() ||
         !request.diagnosis.report_file.empty();
}

// A step of srun is Slurm's to start, whatever defaults the policy has.
plan::RestartRules restart_rules(const cli::Request& request, const plan::JobSpec& spec, const Tree& tree) {
  plan::RestartRules rules = spec.is_step() ? plan::RestartRules() : request.restarts;
  rules.is_placed_afresh = tree.places_afresh();
  rules.hosts_can_return = spec.starter == "join";
  return rules;
}

}  // namespace

Launch::Launch(os::Loop& loop, const cli::Request& request, LaunchPlan plan, Tree& tree, Instant launched_at)
    : loop_(loop),
      request_(request),
      plan_(std::move(plan)),
      tree_(tree),
      launched_at_(launched_at),
      began_(request.is_in_sweep ? os::uptime() : wire::Microseconds()),
      worker_(loop),
      outputs_(
          loop, worker_, request, tree.names(), [this] { advance(); },
          [this](const Error& error) { on_failure(error); }),
      input_(
          loop, [this](wire::Input input) { send({first_key(), std::move(input)}); },
          [this](const Error& error) { on_failure(error); }),
      logic_(tree.names(),
             {request.tree.start_timeout, request.grace, request.timeout, launched_at, tree.is_shared()},
             uses_files(request), *this, restart_rules(request, *plan_.spec, tree)),
      milestones_{.planned = age()},
      timer_(loop,
             [this] {
               logic_.on_time(os::now());
               advance();
             }),
      pulse_(loop, [this] { pulse_.start(os::kClockPulse); }) {}

void Launch::offer_descriptors() {
  plan::JobSpec spec = *plan_.spec;
  descriptors_ = ranks::DescriptorOffer::open(loop_, spec.streams);
  if (descriptors_) plan_.spec = Shared(std::move(spec));
}

void Launch::run() {
  os::use_all_open_files();
  // In a pool and under Slurm, an agent runs the ranks of this host too.
  if (tree_.is_shared() || (!plan_.own_host && !plan_.spec->scheduler.empty())) offer_descriptors();
  start(nullptr);
  loop_.run();
  end_process(logic_.status());
}

void Launch::start(std::function<void(const views::JobRecord&)> on_end) {
  on_end_ = std::move(on_end);
  if (request_.timeout || request_.diagnosis.silence_limit) pulse_.start(os::kClockPulse);
  if (plan_.spec->restarts > 0) input_.note_start();
  logic_.jobs().begin(plan_.spec);
  tree_.place_first(first_key(), plan_.spec, tree_events(),
                    [this](const job::Placement& placement) { on_placed(job::kFirstJob, placement); });
  advance();
}

// ---- Events ----

// Lets the logic take its next step, once for all the events of the present callback.
void Launch::advance() {
  if (is_advance_due_) return;
  is_advance_due_ = true;
  loop_.defer([this] {
    is_advance_due_ = false;
    logic_.advance(os::now());
    // Starting it again at each piece of output would put off a deadline that has passed.
    const std::optional<Instant> deadline = logic_.deadline();
    if (deadline != timer_deadline_ || !timer_.is_running()) timer_.start_at(deadline);
    timer_deadline_ = deadline;
  });
}

Tree::Events Launch::tree_events() {
  const auto on_message = [this](wire::Envelope envelope) {
    file_sender_.note(envelope);
    logic_.receive(std::move(envelope), os::now());
    advance();
  };
  const auto on_down = [this] {
    logic_.tree_down();
    advance();
  };
  return {.message = on_message,
          .say = [this](const Error& note) { say(note); },
          .waiting = [this](const std::string& text) { waiting(text); },
          .log = [this](const std::string& text) { log(text); },
          .down = on_down,
          .print = [this](std::string text) { outputs_.print(std::move(text)); }};
}

void Launch::on_placed(wire::JobKey key, const job::Placement& placement) {
  if (key == job::kFirstJob && tree_.is_shared()) {
    milestones_.agents_up = milestones_.planned;
    milestones_.dequeued = age();
  }
  if (key == first_key() && placement) {
    plan_.spec = *placement;
    plan_.names = tree_.names();
    if (!milestones_.agents_up) milestones_.agents_up = age();
    log("every agent is up");
  }
  logic_.jobs().placed(key, placement, os::now());
  advance();
}

void Launch::on_signal(os::CaughtSignal caught) {
  const int number = caught.number;
  if (os::is_ending_signal(number)) {
    interrupted_at_terminal_ |= number == SIGINT && caught.from_terminal;
    const bool by_scheduler = agent::is_from_scheduler(caught, !plan_.spec->scheduler.empty());
    logic_.interrupt(number, os::now(), by_scheduler);
  } else if (number == SIGTSTP) {
    stop_ranks();
    const auto stop = [this, caught] {
      const bool has_stopped = os::stop_self(caught.from_terminal);
      if (!has_stopped) logic_.jobs().forward_signal(SIGCONT);
    };
    // Two turns later: the order passes to the agent, and from there to the local job.
    loop_.defer([this, stop] { loop_.defer(stop); });
  } else {
    logic_.jobs().forward_signal(number);
  }
  advance();
}

void Launch::on_failure(const Error& error) {
  logic_.fail(error, os::now());
  advance();
}

void Launch::log(const std::string& text) {
  if (request_.verbose) outputs_.say({format("[{} ms] {}", (os::now() - launched_at_).count(), text)});
}

// The jobs of a pool often write to one terminal or log.
Error Launch::about_launch(const Error& note) const {
  constexpr size_t kLongestCommand = 100;
  if (!tree_.is_shared() || request_.is_in_sweep || note.message.empty()) return note;
  const std::string command = printable(command_of(*plan_.spec), kLongestCommand);
  return located(
      format("job {} ({})", plan_.spec->id, views::named_command(printable(request_.name), command)), note);
}

// ---- Jobs ----

void Launch::place_spawned(wire::JobKey key, const plan::JobSpec& parent, const plan::Call& call) {
  Result<plan::JobSpec> spec = spawned_job(parent, call, key - first_key());
  if (!spec) {
    refuse_spawn(key, spec.error());
  } else if (!names_host_files(call.programs)) {
    place_on_hosts(key, std::move(*spec), read_spawn_hosts(call.programs));
  } else {
    worker_.run([this, key, spec = std::move(*spec), programs = call.programs](FileProgress&) -> os::Task {
      return [this, key, spec, hosts = read_spawn_hosts(programs)] { place_on_hosts(key, spec, hosts); };
    });
  }
}

void Launch::place_on_hosts(wire::JobKey key, plan::JobSpec spec, const Result<SpawnHosts>& hosts) {
  // The launch may have been ended while a file was read.
  if (end_cause_) {
    on_placed(key, tl::unexpected(*end_cause_));
    return;
  }
  const Result<> added = hosts ? tree_.add_hosts(hosts->added) : fail(hosts.error());
  if (!added) {
    refuse_spawn(key, added.error());
    return;
  }
  spec.rank_offset = plan_.spec->layout.size() + spawned_ranks_;
  for (const plan::Program& program : spec.programs) spawned_ranks_ += program.rank_count;
  tree_.place_spawned(key, std::move(spec), hosts->lists,
                      [this, key](const job::Placement& placement) { on_placed(key, placement); });
}

void Launch::refuse_spawn(wire::JobKey key, const Error& error) {
  say(located("cannot spawn", error));
  loop_.defer([this, key, cause = job::Cause{error}] { on_placed(key, tl::unexpected(cause)); });
}

void Launch::end_attempt() {
  outputs_.end_attempt();
  const bool is_rewound = input_.rewind();
  if (!is_rewound && !plan_.spec->streams.input_ranks.empty() && !has_said_input_is_spent_ &&
      !os::is_terminal(STDIN_FILENO)) {
    has_said_input_is_spent_ = true;
    say({"standard input is a pipe, and cannot be read again: the new attempt gets only what is left of it",
         "Redirect it from a file, as in '< input.txt', and each attempt reads it from its start."});
  }
  // The sockets stay until the next attempt has its own, so that rankctl always finds the job.
  for (auto& [key, parts] : jobs_) loop_.dispose(std::move(parts.diagnosis));
  jobs_.clear();
  end_cause_.reset();
  spawned_ranks_ = 0;
  milestones_.restarted = age();
  milestones_.ready.reset();
}

void Launch::place_again(wire::JobKey key, const Shared<plan::JobSpec>& spec) {
  plan::JobSpec next = *spec;
  next.fabric_key = new_fabric_key();
  plan::Streams& streams = next.streams;
  if (streams.input_inherited)
    streams.input_inherited = !streams.input_ranks.empty() &&
                              next.layout.host_of(streams.input_ranks.first()) == plan_.own_host->id;
  loop_.defer([this, key, next = Shared(std::move(next))] {
    if (end_cause_) return on_placed(key, next);
    tree_.place_again(key, next, [this, key](const job::Placement& placement) { on_placed(key, placement); });
  });
}

void Launch::explain_by_output(wire::JobKey key, job::Cause& cause) {
  const JobParts& parts = jobs_.at(key);
  // A job that has joined another's ending has that one's cause, and its rank is not among these.
  const bool is_own = parts.last_words && parts.supervisor->tells_cause();
  if (is_own) parts.last_words->explain(cause, parts.supervisor->spec(), tree_.names());
}

void Launch::job_added(job::Supervisor& supervisor) {
  const wire::JobKey key = supervisor.key();
  Diagnosis::Callbacks callbacks{
      .send = [this, key](wire::Message message) { send({key, std::move(message)}); },
      // A pool numbers its hosts in its own way, and not as the plan does.
      .names = [this, &supervisor]() -> const job::HostNames& {
        return supervisor.is_placed() || supervisor.key() != job::kFirstJob ? tree_.names() : plan_.names;
      },
      .supervisor_changed = [this] { advance(); },
      .is_queued = [this] { return tree_.is_shared(); }};
  jobs_[key] = {&supervisor,
                std::make_unique<Diagnosis>(loop_, request_, supervisor, outputs_, std::move(callbacks))};
}

void Launch::job_removed(wire::JobKey key) { jobs_.erase(key); }

void Launch::open_outputs(wire::JobKey key) {
  const std::string& report_file = request_.diagnosis.report_file;
  if (key != first_key() || report_file.empty()) {
    add_to_outputs(key);
    return;
  }
  worker_.run([this, key, report_file](FileProgress& file_progress) -> os::Task {
    file_progress.turn_to(report_file);
    const Result<> checked = check_report_path(report_file);
    if (checked) return [this, key] { add_to_outputs(key); };
    return [this, key, error = checked.error()] { on_outputs_opened(key, fail(error)); };
  });
}

void Launch::add_to_outputs(wire::JobKey key) {
  outputs_.add_job(jobs_.at(key).supervisor->spec(),
                   [this, key](const Result<Rank>& first_number) { on_outputs_opened(key, first_number); });
}

void Launch::on_outputs_opened(wire::JobKey key, const Result<Rank>& first_number) {
  logic_.jobs().outputs_opened(key, first_number ? Result<>() : fail(first_number.error()), os::now());
  advance();
  const auto found = jobs_.find(key);
  if (!first_number || found == jobs_.end() || !found->second.supervisor->has_started()) return;
  found->second.first_number = *first_number;
  found->second.last_words.emplace(found->second.supervisor->spec());
  found->second.diagnosis->job_started();
  if (key != first_key()) return;
  milestones_.ready = age();
  log("every host is ready; starting the ranks");
  input_.serve(plan_.spec->layout.hosts_of(plan_.spec->streams.input_ranks));
}

void Launch::observe(wire::JobKey key, job::Observation observation) {
  Diagnosis& diagnosis = *jobs_.at(key).diagnosis;
  const auto take = [this, key, &diagnosis]<class T>(T& body) {
    if constexpr (std::is_same_v<T, wire::FileWish>) {
      this->hand_over_file(key, body);
    } else if constexpr (std::is_same_v<T, wire::RankError>) {
      if (auto& last_words = jobs_.at(key).last_words) last_words->add(body);
    } else {
      this->on(diagnosis, std::move(body));
    }
  };
  std::visit(take, observation);
}

void Launch::on(Diagnosis& /*diagnosis*/, const wire::Prepared& prepared) {
  if (!plan_.spec->only_inspect || !logic_.jobs().first().is_placed())
    return;  // or it is the check of spares
  for (const HostId host : prepared.hosts.ids()) findings_[host] = prepared.findings;
}

void Launch::on(Diagnosis& diagnosis, wire::Ended ended) {
  input_.note_used(ended.input_used);
  diagnosis.receive(std::move(ended));
}

// ---- Output ----

void Launch::write(wire::JobKey key, wire::Output output) {
  // A parent that waits for its children is not silent while they write.
  for (const auto& [any_key, parts] : jobs_) parts.diagnosis->note_activity();
  JobParts& own = jobs_.at(key);
  if (own.last_words) own.last_words->add(output);
  output.rank += own.first_number;
  outputs_.add(std::move(output));
}

void Launch::hand_over_file(wire::JobKey key, const wire::FileWish& wish) {
  const auto answer = [this, key, wish](std::optional<wire::SharedFile> file) {
    if (file) log(format("offering {} to {}, to write it itself", file->path, tree_.names()[wish.host]));
    if (jobs_.contains(key)) send({key, wire::FileGrant{wish.host, wish.rank, wish.stream, std::move(file)}});
  };
  outputs_.hand_over({wish.rank + jobs_.at(key).first_number, wish.stream}, answer);
}

// The logic must know of it before the host's Drained, which may be the next message.
void Launch::on(Diagnosis& /*diagnosis*/, const wire::FileFailure& failure) {
  on_failure({format("cannot write to {} on {}: {}", printable(failure.path), tree_.names()[failure.host],
                     failure.reason),
              "Output has been lost."});
}

void Launch::on(Diagnosis& /*diagnosis*/, const wire::FileStall& stall) {
  if (logic_.jobs().is_over()) return;
  if (stall.has_begun) {
    stalled_files_[stall.path] = stall.host;
  } else {
    stalled_files_.erase(stall.path);
  }
}

uint64_t Launch::progress() const { return outputs_.progress() + FileWorker::call_count(); }

std::optional<job::FileCall> Launch::file_call() const {
  std::optional<job::FileCall> call = worker_.call();
  if (!call) call = outputs_.file_call();
  if (call || stalled_files_.empty()) return call;
  const auto& [path, host] = *stalled_files_.begin();
  return job::FileCall{.path = path, .host = tree_.names()[host]};
}

// ---- The end ----

void Launch::finish_output() {
  stalled_files_.clear();
  input_.finish();
  outputs_.finish();
  if (plan_.spec->only_inspect && logic_.status() == 0) {
    if (request_.dry_run) outputs_.print(dry_run_text(request_, plan_, findings_));
    if (!request_.policy.explained.empty()) outputs_.print(explanation_text(request_, plan_, findings_));
  }
  milestones_.ended = age();
  // Ranks that were ended from outside, or could not be loaded, may never have got as far as making contact.
  // And
  // after rankrun's own failure, such as a missing libpmix, they are not to blame for the lack of it.
  const auto cause = logic_.first_cause();
  if (cause && (!cause->rank || cause->status == kStatusOwnFailure || cause->status == kStatusNotFound))
    return;
  if (const auto warning = jobs_.at(first_key()).diagnosis->singleton_warning()) say(*warning);
}

void Launch::shut_down_tree() {
  if (request_.verbose) log("phases: " + views::phases_text(record()));
  log(format("the job has ended with status {}", logic_.status()));
  tree_.shut_down(job::verdict_for(logic_.first_cause(), logic_.jobs().has_first_job_failed()));
}

void Launch::close_files() {
  outputs_.close_files([this] {
    logic_.files_closed(os::now());
    advance();
  });
}

views::JobRecord Launch::record() const {
  return {.job = jobs_.at(first_key()).diagnosis->final_view(),
          .starter = plan_.spec->starter,
          .began_at_ms = os::wall_clock_ms() - age().count() / 1000,
          .milestones = milestones_,
          .exit_status = logic_.status(),
          .cause = logic_.first_cause(),
          .lost_hosts = logic_.lost_hosts(),
          .attempts = logic_.attempts(),
          .launched_at = launched_at_,
          .deaths = logic_.jobs().deaths()};
}

void Launch::write_report() {
  const auto done = [this](const Result<>& written) {
    if (!written) logic_.fail(written.error(), os::now());
    logic_.report_written(os::now());
    advance();
  };
  const std::string& path = request_.diagnosis.report_file;
  if (path.empty()) {
    loop_.defer([done] { done({}); });
    return;
  }
  worker_.run([path, done, report = Shared(record()),
               output_files = outputs_.opened_files()](FileProgress& file_progress) -> os::Task {
    file_progress.turn_to(path);
    Result<> written = frontend::write_report(path, *report, output_files);
    // A path that fails the check has refused the job, and that has been said.
    if (!written && report->exit_status != 0 && !check_report_path(path)) written.error().message.clear();
    return [done, written] { done(written); };
  });
}

void Launch::exit(int status) {
  if (!on_end_) end_process(status);
  on_end_(record());
}

void Launch::end_process(int status) const {
  // Only a command that dies of Ctrl-C makes the shell leave the loop or script that it is in.
  if (interrupted_at_terminal_ && status == kStatusSignalBase + SIGINT) os::die_of(SIGINT);
  os::exit_now(status);
}

}  // namespace rankrun::frontend
