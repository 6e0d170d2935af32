#include "job/supervisor.h"

#include <csignal>

namespace rankrun::job {
namespace {

// How long a hurried end waits for hosts after SIGKILL. One that is slower cleans up on its own.
constexpr Duration kTimeToDie = std::chrono::seconds(5);
constexpr Duration kTimeForDeathCheck = std::chrono::seconds(1);
// The cause belongs after the ranks' last output, unless that would keep the user waiting for it.
constexpr Duration kTimeToWithholdCause = std::chrono::seconds(1);
constexpr size_t kMaxFailuresShown = 10;
// The nodes of a step all leave like that, and a broadcast for each would be quadratic.
constexpr Duration kTimeToGatherLostHosts{100};

}  // namespace

Supervisor::Supervisor(wire::JobKey key, Shared<plan::JobSpec> spec, const HostNames& names,
                       Deadlines deadlines, SupervisorEffects& effects)
    : key_(key),
      spec_(std::move(spec)),
      names_(names),
      deadlines_(deadlines),
      effects_(effects),
      notice_(effects),
      checks_(names),
      grace_(deadlines.grace),
      strays_(names),
      time_limit_(deadlines.time_limit()) {}

// ---- The start ----

void Supervisor::placed(const Placement& placement, Instant now) {
  if (phase_ != Phase::kPlacing) return;
  if (!placement) {
    cause_ = placement.error();
    finish();
    return;
  }
  spec_ = *placement;
  is_placed_ = true;
  alive_ = spec_->layout.hosts();
  undrained_ = alive_;
  checks_.await(alive_);
  phase_ = Phase::kPreparing;
  phase_ends_at_ = now + deadlines_.start_timeout;
  review_notice(now);
  send(wire::Prepare{spec_});
}

void Supervisor::on(const wire::Prepared& prepared, Instant /*now*/) {
  checks_.add(prepared);
  if (prepared.hosts.contains(spec_->layout.host_of(0)))
    start_order_.agreement = prepared.findings.binding.agreement;
  if (!checks_.awaited().empty()) return;
  notice_.end();
  if (checks_.first_problem()) {
    finish();
    return;
  }
  if (spec_->is_spare_check) return finish();  // the job itself gives the warnings
  for (const Error& line : checks_.warning_lines()) say(line);
  if (spec_->only_inspect) {
    finish();
    return;
  }
  phase_ = Phase::kOpening;
  phase_ends_at_.reset();
  effects_.open_outputs(key_);
}

// The time limit is for a copy that stands still, and not for a large one.
void Supervisor::on(const wire::CopyTaken& taken, Instant now) {
  if (phase_ != Phase::kPreparing) return;
  slowest_to_copy_ = taken.slowest;
  phase_ends_at_ = now + deadlines_.start_timeout;
}

std::string Supervisor::slowest_to_copy() const {
  const IdSet slowest = slowest_to_copy_.common(checks_.awaited());
  return names_.fold(slowest.empty() ? checks_.awaited() : slowest);
}

void Supervisor::outputs_opened(const Result<>& opened, Instant now) {
  if (phase_ != Phase::kOpening) return;
  if (!opened) {
    replace_cause({opened.error()});
    finish();
    return;
  }
  phase_ = Phase::kRunning;
  started_ = true;
  send(start_order_);
  review_notice(now);
}

// ---- News from the hosts ----

void Supervisor::receive(const News& news, Instant now) {
  if (phase_ == Phase::kPlacing || is_over()) return;
  std::visit([this, now](const auto& body) { this->on(body, now); }, news);
  review_notice(now);
  if (!alive_.empty()) return;
  blame_failing_hosts(now);
  // Only the reader is awaited now, and the job has kept its time limit.
  tell_cause_at_.reset();
  phase_ends_at_.reset();
  time_limit_.reset();
  if (undrained_.empty()) finish();
}

void Supervisor::on(const wire::DeathCheckDone& answer, Instant now) {
  unheard_.remove(answer.hosts);
  silent_.remove(answer.hosts);
  if (unheard_.empty() && phase_ == Phase::kCheckingDeaths) end_for_failure(*cause_, true, now);
}

void Supervisor::on(const wire::Terminated& terminated, Instant now) {
  if (terminated.by_scheduler) {
    evicted_.add(terminated.host);
    evicted_at_ = now;
  }
  grace_.note_termination(terminated.by_scheduler, now);
  time_the_grace();
}

void Supervisor::on(const wire::Note& note, Instant /*now*/) {
  const std::optional<Error> line = checks_.add(note);
  if (line) say(*line);
}

void Supervisor::on(const wire::Ended& ended, Instant /*now*/) {
  alive_.remove(ended.hosts);
  silent_.remove(ended.hosts);
  strays_.add(ended);
}

void Supervisor::on(const wire::Failure& failure, Instant now) {
  using enum wire::Failure::Kind;
  if (phase_ == Phase::kCheckingDeaths && failure.had_peers &&
      (failure.kind == kExited || failure.kind == kSignaled || failure.kind == kUnfinalized)) {
    // The rank that aborted is frozen with its connections open, so it cannot have caused this.
    replace_cause(explain_failure(failure, names_));
    end_for_failure(*cause_, true, now);
  }
  if (phase_ > Phase::kRunning) return;
  Cause cause = explain_failure(failure, names_);
  if (spec_->has_pmi_ports() && (failure.awaited || failure.kind == kUnfinalized))
    cause.advice += format("\n{}", kAdviceForSeparateTasks);
  if (may_be_harmless(failure.kind, *spec_)) {
    if (suspect_ || spec_->keep_going) return;
    suspect_ = cause;
    blame_suspect_at_ = now + grace_.usual();
    return;
  }
  if (failure.kind == kOwn && is_wired_up_ && alive_.size() > 1) {
    failing_hosts_.add(failure.host, cause, now);
    return;
  }
  // Libraries never abort with 0 over a lost connection.
  if (failure.kind == kAborted && failure.code != 0 && failure.had_peers && !cause_) {
    replace_cause(cause);
    begin_ending(Phase::kCheckingDeaths, now);
    phase_ends_at_ = now + kTimeForDeathCheck;
    unheard_ = alive_;
    send(wire::DeathCheck{});
    return;
  }
  if (ends_job(failure, *spec_)) {
    end_for_failure(cause, failure.kind == kAborted, now);
    return;
  }
  if (failure.is_survivable) go_on_without(IdSet::of(*failure.rank), cause, now);
  if (failure.is_survivable && spec_->tolerance == plan::Tolerance::kUlfm) return;
  failed_ranks_.add(failure.rank.value_or(0));
  if (failed_ranks_.size() <= kMaxFailuresShown) say(cause);
  if (!cause_) cause_ = cause;
}

void Supervisor::blame_failing_hosts(Instant now) {
  for (const auto& [host, cause] : failing_hosts_.take()) {
    if (phase_ == Phase::kRunning) {
      end(cause, false, now);
    } else {
      fail(cause, now);
    }
  }
}

void Supervisor::go_on_without(const IdSet& ranks, const Cause& cause, Instant tell_at) {
  deaths_.add({spec_->id, ranks, cause}, tell_at);
  if (spec_->tolerance != plan::Tolerance::kUlfm) return;
  const std::string who = format("{} {}", ranks.size() == 1 ? "rank" : "ranks", printable(ranks.text()));
  say({cause.message,
       format("{}{}The job goes on without {}.", cause.advice, cause.advice.empty() ? "" : "\n", who)});
}

IdSet Supervisor::spares() const {
  IdSet left = spec_->spares;
  left.remove(lost_spares_);
  return left;
}

void Supervisor::on(const wire::HostLost& lost, Instant now) {
  const IdSet gone = lost.all();
  if (spec_->spares.contains(lost.host)) lost_spares_.add(lost.host);
  if (failing_hosts_.excuse(lost.host)) {  // its ranks are lost with it, even if it has seen them end
    alive_.add(lost.host);
    undrained_.add(lost.host);
  }
  if (!gone.overlaps(undrained_)) {
    note_departure(gone, now);
    return;
  }
  if (spec_->is_step() && !has_joined_) return leave_to_slurm(gone, now);
  set_suspended(false, now);
  lost_.add(gone.common(undrained_));
  IdSet ranks;
  for (const HostId host : gone.common(alive_).ids()) ranks.add(spec_->layout.ranks_on(host));
  ranks.remove(deaths_.ranks());
  alive_.remove(gone);
  undrained_.remove(gone);
  strays_.add(wire::Ended{gone});
  const Cause cause = explain_loss(lost, names_);
  // The scheduler has taken away these hosts, and will not be killing the ranks on the others.
  if (!evicted_.empty() && evicted_.common(lost_) == evicted_ && !end_requested_) {
    grace_.note_urgency();
    time_the_grace();
  }
  if (phase_ == Phase::kRunning && is_wired_up_ && !ranks.empty()) {
    go_on_without(ranks, cause, now + lost.may_run_for);
  } else if (phase_ <= Phase::kRunning) {
    end(cause, false, now);
  } else if (may_have_caused_failure(gone)) {
    blame_lost_host(cause);
  } else {
    say(cause);
  }
}

void Supervisor::note_departure(const IdSet& hosts, Instant now) {
  newly_departed_.add(hosts.common(spec_->layout.hosts()));
  departed_.add(newly_departed_);
  if (!tell_hosts_at_ && !newly_departed_.empty()) tell_hosts_at_ = now + kTimeToGatherLostHosts;
}

// Plain tasks do not need each other, and whether a step outlives a node is for Slurm's --no-kill to say.
void Supervisor::leave_to_slurm(const IdSet& gone, Instant now) {
  alive_.remove(gone);
  undrained_.remove(gone);
  note_departure(gone, now);
  if (gone.overlaps(checks_.awaited())) on(wire::Prepared{gone.common(checks_.awaited())}, now);
}

// Hosts that never heard of a rank's failure were out of reach before it, and ranks fail when they cannot
// reach a peer.
bool Supervisor::may_have_caused_failure(const IdSet& hosts) const {
  return hosts.overlaps(silent_) && is_failure_of_rank(*cause_) && failed_ranks_.empty() &&
         !hosts.contains(*cause_->host);
}

void Supervisor::blame_lost_host(Cause loss) {
  loss.advice = format("Meanwhile {}.{}{}", cause_->message, loss.advice.empty() ? "" : "\n", loss.advice);
  replace_cause(loss);
}

// No deadline counts the time for which the scheduler has stopped the job.
void Supervisor::set_suspended(bool suspended, Instant now) {
  if (suspended == is_suspended()) return;
  if (suspended) {
    suspended_at_ = now;
    return;
  }
  const Duration pause = now - *suspended_at_;
  suspended_at_.reset();
  if (time_limit_) *time_limit_ += pause;
  if (phase_ends_at_) *phase_ends_at_ += pause;
  terminated_at_ += pause;
  time_suspended_ += pause;
}

// ---- Ending the job ----

void Supervisor::replace_cause(const Cause& cause) {
  cause_ = cause;
  last_words_ = cause;
}

void Supervisor::explain_by_output() {
  if (!cause_ || !is_failure_of_rank(*cause_)) return;
  const bool is_yet_to_be_said = last_words_ == Error(*cause_);
  effects_.explain_by_output(key_, *cause_);
  if (is_yet_to_be_said) last_words_ = *cause_;
}

void Supervisor::send_end(bool kill) {
  spares_strays_ = !end_requested_;
  send(wire::End{kill, spares_strays_, !unheard_.empty() && cause_->kind == Cause::Kind::kAbort});
}

void Supervisor::begin_ending(Phase phase, Instant now) {
  if (phase_ <= Phase::kInspecting) {
    silent_ = alive_;
    if (now - evicted_at_ > kOutsideSignalGrace) evicted_ = {};  // it was a warning
    // Whoever sent a signal knows the cause, and the ranks may well be writing their checkpoints.
    if (tells_cause_ && !alive_.empty() && cause_->kind != Cause::Kind::kInterrupted)
      tell_cause_at_ = now + kTimeToWithholdCause;
  }
  phase_ = phase;
  phase_ends_at_.reset();
}

void Supervisor::time_the_grace() {
  if (phase_ != Phase::kTerminating || alive_.empty()) return;
  const auto grace = grace_.for_ending_at(terminated_at_);
  phase_ends_at_ = grace ? std::optional(terminated_at_ + *grace) : std::nullopt;
}

void Supervisor::end(const Cause& cause, bool kill, Instant now) {
  set_suspended(false, now);
  is_ending_ = true;
  if (!cause_) cause_ = cause;
  // Whoever is placing the job says the cause itself, with what was still awaited.
  if (phase_ != Phase::kPlacing && phase_ <= Phase::kRunning) last_words_ = cause;
  // Strays are spared only until someone asks for the end.
  const bool stops_sparing = end_requested_ && spares_strays_;
  kill |= stops_sparing && phase_ == Phase::kKilling;
  if (phase_ < Phase::kRunning) {
    finish();
  } else if (kill && (phase_ < Phase::kKilling || stops_sparing)) {
    if (phase_ == Phase::kTerminating)
      grace_given_ = std::chrono::floor<std::chrono::duration<int64_t, std::deci>>(now - terminated_at_);
    begin_ending(Phase::kKilling, now);
    send_end(true);
    // The killed get a moment to die before they are said to be awaited.
    if (noticed_ == Wait::kEnd && !notice_.is_shown()) notice_.begin(now);
  } else if (phase_ <= Phase::kInspecting) {
    begin_ending(Phase::kTerminating, now);
    terminated_at_ = now;
    time_the_grace();
    send_end(false);
  } else if (stops_sparing && phase_ == Phase::kTerminating) {
    send_end(false);
  }
  if (phase_ == Phase::kKilling && end_requested_ && !phase_ends_at_) phase_ends_at_ = now + kTimeToDie;
  review_notice(now);
}

void Supervisor::end_for_failure(const Cause& cause, bool kill, Instant now) {
  if (!spec_->takes_backtrace || !is_failure_of_rank(cause) || end_requested_) return end(cause, kill, now);
  if (!cause_) cause_ = cause;
  last_words_ = cause;
  kills_after_inspection_ = kill;
  phase_ = Phase::kInspecting;
  phase_ends_at_.reset();
  tell_cause_at_.reset();
  effects_.inspect(key_);
}

void Supervisor::interrupt(int signal_number, Instant now, bool by_scheduler) {
  if (is_over()) return;
  if (signal_number == SIGTERM || signal_number == SIGHUP) {
    grace_.note_termination(by_scheduler, now);
  } else {
    grace_.note_urgency();
  }
  time_the_grace();
  // Only Ctrl-C escalates: programs such as timeout send their one SIGTERM twice.
  const bool insists = end_requested_ && signal_number == SIGINT;
  end_requested_ = true;
  if (insists && !alive_.empty() && phase_ == Phase::kKilling) {
    abandon_hosts();
  } else {
    end(explain_interruption(signal_number), insists, now);
  }
}

// Even a job that is over takes it, so that rankctl can end a launch that only waits for a reader or a file.
void Supervisor::cancel(const Cause& cause, Instant now) {
  end_requested_ = true;
  grace_.note_urgency();
  time_the_grace();
  end(cause, false, now);
}

void Supervisor::join_ending(const Cause& cause, bool kill, Instant now) {
  if (is_over() || phase_ == Phase::kInspecting) return;
  tells_cause_ = false;
  end_requested_ |= cause.kind == Cause::Kind::kKilled ||
                    (cause.kind == Cause::Kind::kSilence && !spec_->has_restarts_left());
  end(cause, kill, now);
}

void Supervisor::end_after_inspection(const Cause& cause, Instant now) {
  if (phase_ != Phase::kRunning) {
    cancel(cause, now);
    return;
  }
  // Before a restart there is no hurry, since every host must be known to have ended its ranks.
  end_requested_ = cause.kind != Cause::Kind::kSilence || !spec_->has_restarts_left();
  grace_.note_urgency();
  if (!cause_) cause_ = cause;
  last_words_ = cause;
  phase_ = Phase::kInspecting;
  effects_.inspect(key_);
}

void Supervisor::finish_inspection(Instant now) {
  if (phase_ == Phase::kInspecting) end(*cause_, kills_after_inspection_, now);
}

void Supervisor::forward_signal(int signal_number) {
  if (started_ && !is_over()) send(wire::Signal{signal_number});
}

void Supervisor::fail(const Error& error, Instant now) {
  if (cause_ && cause_->status == 0 && error.status == kStatusOwnFailure) {
    replace_cause({error});
  } else if (cause_ && phase_ > Phase::kRunning && !error.message.empty()) {
    say(error);
  }
  end({error, error.status == kStatusBrokenPipe ? Cause::Kind::kBrokenPipe : Cause::Kind::kError}, false,
      now);
}

// ---- Time ----

Supervisor::Wait Supervisor::present_wait() const {
  if (is_over() || alive_.empty()) return Wait::kNothing;
  if (is_suspended()) return Wait::kScheduler;
  if (phase_ == Phase::kPreparing) return Wait::kChecks;
  // Leftovers that have the usual grace are spoken of once, when they are ended.
  if (strays_.are_all_on(alive_))
    return strays_.has_filters() || grace_.usual() > plan::GraceTime{}.time ? Wait::kStrays : Wait::kNothing;
  return phase_ >= Phase::kTerminating ? Wait::kEnd : Wait::kNothing;
}

std::string Supervisor::wait_text() const {
  if (noticed_ == Wait::kScheduler) return "the scheduler to resume the job";
  if (noticed_ == Wait::kChecks && spec_->copies.is_wanted())
    return "the job's files to be copied to " + slowest_to_copy();
  if (noticed_ == Wait::kChecks)
    return names_.fold(checks_.awaited()) + " to check the program and directory";
  if (noticed_ == Wait::kStrays) return strays_.awaited_text();
  const IdSet unanswered = silent_.common(alive_);
  return format("the job's processes to end on {}{}", names_.fold(alive_),
                unanswered.empty() ? "" : "; no answer from " + names_.fold(unanswered));
}

void Supervisor::review_notice(Instant now) {
  const Wait wait = present_wait();
  if (wait == noticed_) return;
  noticed_ = wait;
  if (wait == Wait::kNothing) {
    notice_.end();
  } else {
    notice_.begin(now);
  }
}

std::optional<Instant> Supervisor::deadline() const {
  if (is_over()) return std::nullopt;
  const auto notices =
      earlier(earlier(notice_.deadline(), tell_cause_at_), earlier(tell_hosts_at_, deaths_.deadline()));
  const auto limits =
      earlier(earlier(time_limit_, phase_ends_at_), earlier(blame_suspect_at_, failing_hosts_.deadline()));
  return is_suspended() ? notices : earlier(limits, notices);
}

void Supervisor::on_time_limit(Instant now) {
  time_limit_.reset();
  if (strays_.are_all_on(alive_) && !strays_.has_filters()) {
    send(wire::End{true});  // the job itself has kept the limit
  } else {
    end_after_inspection(explain_timeout(*deadlines_.timeout), now);
  }
}

void Supervisor::on_phase_overdue(Instant now) {
  if (phase_ == Phase::kPreparing && spec_->copies.is_wanted()) {
    const Error stalled{format("the copy of the job's files to {} has stood still for {} (--start-timeout)",
                               slowest_to_copy(), seconds_text(deadlines_.start_timeout)),
                        "A file system may be hanging, there or here, or the network may be down."};
    end({stalled}, true, now);
  } else if (phase_ == Phase::kPreparing) {
    const Error late{
        format("{} did not finish checking the program and directory within {} (--start-timeout)",
               names_.fold(checks_.awaited()), seconds_text(deadlines_.start_timeout)),
        "A file system may be hanging there."};
    end({late}, true, now);
  } else if (phase_ < Phase::kKilling) {
    end(*cause_, true, now);
  } else {
    abandon_hosts();
  }
}

void Supervisor::on_time(Instant now) {
  if (is_over()) return;
  if (has_passed(tell_cause_at_, now)) {
    tell_cause_at_.reset();
    Error cause = verdict();
    if (is_failure_of_rank(*cause_) && last_words_ == Error(*cause_)) {
      Cause so_far = *cause_;
      effects_.explain_by_output(key_, so_far);
      cause = so_far;
    }
    if (!cause.message.empty()) effects_.say_cause(about_job(cause));
  }
  if (has_passed(tell_hosts_at_, now)) {
    tell_hosts_at_.reset();
    if (is_running()) send(wire::FinishedHostsLost{newly_departed_});
    newly_departed_ = {};
  }
  if (!is_suspended() && has_passed(blame_suspect_at_, now)) {
    blame_suspect_at_.reset();
    if (is_running()) end(*suspect_, false, now);
  }
  if (!is_suspended() && has_passed(failing_hosts_.deadline(), now)) blame_failing_hosts(now);
  if (!is_suspended() && has_passed(time_limit_, now)) {
    on_time_limit(now);
  } else if (!is_suspended() && has_passed(phase_ends_at_, now)) {
    on_phase_overdue(now);
  } else if (has_passed(notice_.deadline(), now)) {
    notice_.show(now, wait_text());
  }
}

// ---- The end ----

void Supervisor::abandon_hosts() {
  finish();
  if (!undrained_.empty())
    say({format("the rest of the output from {} is dropped", names_.fold(undrained_))});
  if (alive_.empty()) return;
  const IdSet unanswered = silent_.common(alive_);
  lost_.add(unanswered);
  if (may_have_caused_failure(unanswered))
    blame_lost_host(
        explain_loss({unanswered.first(), {}, "it has not answered since before the job failed"}, names_));
  say({format("the job's end is unconfirmed on {}", names_.fold(alive_)),
       "An agent that loses its link ends its ranks by itself."});
}

void Supervisor::finish() {
  if (is_over()) return;
  phase_ = Phase::kOver;
  notice_.end();
  for (const Error& line : checks_.problem_lines()) say(line);
  for (const Error& line : strays_.casualty_lines(grace_given_)) say(line);
  if (!cause_) cause_ = checks_.first_problem();
  explain_by_output();
  if (failed_ranks_.size() > kMaxFailuresShown) {
    say({format("{} failed in all: {}", counted(failed_ranks_.size(), "rank"),
                printable(failed_ranks_.text()))});
  }
  send(wire::Release{});
}

Error Supervisor::verdict() const {
  // An abort with 0 is how OpenSHMEM programs end well, so it is not remarked on.
  if (!cause_ || cause_->status == 0) return {"", "", 0};
  return {last_words_.message, last_words_.advice, cause_->status};
}

Error Supervisor::about_job(Error note) const {
  if (spec_->parent_id.empty() || note.message.empty()) return note;
  return located("spawned job " + spec_->id, std::move(note));
}

std::string_view Supervisor::state_name() const {
  if (phase_ < Phase::kRunning) return "starting";
  return phase_ <= Phase::kInspecting ? "running" : "ending";
}

}  // namespace rankrun::job
