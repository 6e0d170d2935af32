#include "job/supervisor.h"

#include <algorithm>
#include <csignal>

namespace rankrun::job {
namespace {

// How long a hurried end waits for hosts after SIGKILL. One that is slower cleans up on its own.
constexpr Duration kTimeToDie = std::chrono::seconds(5);
constexpr Duration kTimeForDeathCheck = std::chrono::seconds(1);
// The cause belongs after the ranks' last output, unless that would keep the user waiting for it.
constexpr Duration kTimeToWithholdCause = std::chrono::seconds(1);
constexpr size_t kMaxFailuresShown = 10;

}  // namespace

Supervisor::Supervisor(wire::JobKey key, Shared<plan::JobSpec> spec, const HostNames& names,
                       Deadlines deadlines, LaunchEffects& effects)
    : key_(key),
      spec_(std::move(spec)),
      names_(names),
      deadlines_(deadlines),
      effects_(effects),
      notice_(effects),
      grace_(deadlines.grace),
      strays_(names),
      unprepared_(spec_->layout.hosts()),
      alive_(unprepared_),
      undrained_(unprepared_) {}

void Supervisor::begin(Instant launched_at, Instant now) {
  if (deadlines_.timeout) time_limit_ = launched_at + *deadlines_.timeout;
  phase_ends_at_ = now + deadlines_.start_timeout;
  review_notice(now);
  send(wire::Prepare{spec_});
}

void Supervisor::receive(const wire::Message& message, Instant now) {
  if (is_over()) return;
  if (const auto* prepared = std::get_if<wire::Prepared>(&message)) {
    on_prepared(*prepared);
  } else if (const auto* failure = std::get_if<wire::Failure>(&message)) {
    on_failure(*failure, now);
  } else if (const auto* departed = std::get_if<wire::Departed>(&message)) {
    earliest_departure_ = *departed;
    if (phase_ == Phase::kRunning) send(*departed);
  } else if (const auto* answer = std::get_if<wire::DeathCheckDone>(&message)) {
    unheard_.remove(answer->host);
    silent_.remove(answer->host);
    if (unheard_.empty() && phase_ == Phase::kCheckingDeaths) end(*cause_, true, now);
  } else if (const auto* heard = std::get_if<wire::EndHeard>(&message)) {
    silent_.remove(heard->host);
  } else if (const auto* lingering = std::get_if<wire::Lingering>(&message)) {
    strays_.add(*lingering);
  } else if (const auto* terminated = std::get_if<wire::Terminated>(&message)) {
    grace_.note_termination(terminated->by_scheduler, now);
    time_the_grace();
  } else if (const auto* suspension = std::get_if<wire::Suspension>(&message)) {
    on_suspension(suspension->has_begun, now);
  } else if (const auto* note = std::get_if<wire::Note>(&message)) {
    if (warnings_[note->text].empty()) say_folded({{note->text, IdSet::of(note->host)}}, "warning: ");
    warnings_[note->text].add(note->host);
  } else if (const auto* ended = std::get_if<wire::Ended>(&message)) {
    alive_.remove(ended->host);
    silent_.remove(ended->host);
    strays_.add(*ended);
  } else if (const auto* drained = std::get_if<wire::Drained>(&message)) {
    undrained_.remove(drained->host);
  } else if (const auto* lost = std::get_if<wire::HostLost>(&message)) {
    on_loss(*lost, now);
  }
  review_notice(now);
  if (alive_.empty()) {  // Only the reader is awaited now, and the job has kept its time limit.
    tell_cause_at_.reset();
    phase_ends_at_.reset();
    time_limit_.reset();
    if (undrained_.empty()) finish();
  }
}

void Supervisor::say_folded(const std::map<Error, IdSet>& reports, std::string_view lead) {
  for (const auto& [error, hosts] : reports) {
    effects_.say({format("{}on {}: {}", lead, names_.fold(hosts), error.message), error.advice});
  }
}

void Supervisor::on_prepared(const wire::Prepared& prepared) {
  unprepared_.remove(prepared.host);
  if (prepared.host == spec_->layout.host_of(0)) start_order_.agreement = prepared.findings.binding.agreement;
  if (prepared.problem) problems_[*prepared.problem].add(prepared.host);
  for (const Error& warning : prepared.findings.warnings) warnings_[warning].add(prepared.host);
  if (!unprepared_.empty()) return;
  notice_.end();
  if (problems_.empty()) say_folded(warnings_, "warning: ");
  if (!problems_.empty() || spec_->only_inspect) {
    finish();
    return;
  }
  if (auto ready = effects_.before_start(); !ready) {
    last_words_ = cause_.emplace(Cause{ready.error()});
    finish();
    return;
  }
  phase_ = Phase::kRunning;
  phase_ends_at_.reset();
  started_ = true;
  send(start_order_);
}

void Supervisor::on_failure(const wire::Failure& failure, Instant now) {
  using enum wire::Failure::Kind;
  if (phase_ == Phase::kCheckingDeaths && failure.had_peers &&
      (failure.kind == kExited || failure.kind == kSignaled || failure.kind == kUnfinalized)) {
    // The rank that aborted is frozen with its connections open, so it cannot have caused this.
    last_words_ = cause_.emplace(explain_failure(failure, names_));
    end(*cause_, true, now);
  }
  if (phase_ > Phase::kRunning) return;
  const bool stranded = failure.kind == kStranded && earliest_departure_;
  const Cause cause = stranded ? explain_stranding(failure, *earliest_departure_,
                                                   spec_->layout.host_of(earliest_departure_->rank), names_)
                               : explain_failure(failure, names_);
  // Libraries never abort with 0 over a lost connection.
  if (failure.kind == kAborted && failure.code != 0 && failure.had_peers && !cause_) {
    last_words_ = cause_.emplace(cause);
    begin_ending(Phase::kCheckingDeaths, now);
    phase_ends_at_ = now + kTimeForDeathCheck;
    unheard_ = alive_;
    send(wire::DeathCheck{});
    return;
  }
  if (ends_job(failure.kind, spec_->keep_going)) {
    end(cause, failure.kind == kAborted, now);
    return;
  }
  failed_ranks_.add(failure.rank.value_or(0));
  if (failed_ranks_.size() <= kMaxFailuresShown) effects_.say(cause);
  if (!cause_) cause_ = cause;
}

void Supervisor::on_loss(const wire::HostLost& lost, Instant now) {
  IdSet gone = lost.behind;
  gone.add(lost.host);
  if (!gone.overlaps(undrained_)) return;
  on_suspension(false, now);
  lost_.add(gone.common(undrained_));
  alive_.remove(gone);
  undrained_.remove(gone);
  for (const HostId host : gone.common(spec_->layout.hosts()).ids()) strays_.add(wire::Ended{host});
  Cause cause = explain_loss(lost, names_);
  if (phase_ <= Phase::kRunning) {
    end(cause, false, now);
  } else if (gone.overlaps(silent_) && is_failure_of_rank(*cause_) && failed_ranks_.empty() &&
             !gone.contains(*cause_->host)) {
    // It was out of reach before the rank failed, and ranks fail when they cannot reach a peer.
    cause.advice =
        format("Meanwhile {}.{}{}", cause_->message, cause.advice.empty() ? "" : "\n", cause.advice);
    last_words_ = cause_.emplace(cause);
  } else {
    effects_.say(cause);
  }
}

void Supervisor::on_suspension(bool has_begun, Instant now) {
  if (has_begun == is_suspended()) return;
  const auto began = std::exchange(suspended_at_, has_begun ? std::optional(now) : std::nullopt);
  if (!began) return;
  for (std::optional<Instant>* deadline : {&time_limit_, &phase_ends_at_}) {
    if (*deadline) **deadline += now - *began;
  }
  terminated_at_ += now - *began;
}

void Supervisor::begin_ending(Phase phase, Instant now) {
  if (phase_ <= Phase::kInspecting) {
    silent_ = alive_;
    if (tells_cause_ && !alive_.empty()) tell_cause_at_ = now + kTimeToWithholdCause;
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
  on_suspension(false, now);
  is_ending_ = true;
  if (!cause_) cause_ = cause;
  if (phase_ <= Phase::kRunning) last_words_ = cause;
  // Strays are spared only until someone asks for the end.
  const bool stops_sparing = end_requested_ && spares_strays_;
  kill |= stops_sparing && phase_ == Phase::kKilling;
  if (phase_ == Phase::kPreparing) {
    finish();
  } else if (kill && (phase_ < Phase::kKilling || stops_sparing)) {
    if (phase_ == Phase::kTerminating)
      grace_given_ = std::chrono::floor<std::chrono::duration<int64_t, std::deci>>(now - terminated_at_);
    begin_ending(Phase::kKilling, now);
    spares_strays_ = !end_requested_;
    send(wire::End{true, spares_strays_});
    if (noticed_ == Wait::kEnd) notice_.begin(now);
  } else if (phase_ <= Phase::kInspecting) {
    begin_ending(Phase::kTerminating, now);
    terminated_at_ = now;
    time_the_grace();
    spares_strays_ = !end_requested_;
    send(wire::End{false, spares_strays_});
  } else if (stops_sparing && phase_ == Phase::kTerminating) {
    spares_strays_ = false;
    send(wire::End{false, false});
  }
  if (phase_ == Phase::kKilling && end_requested_ && !phase_ends_at_) phase_ends_at_ = now + kTimeToDie;
  review_notice(now);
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
  const bool insists = std::exchange(end_requested_, true) && signal_number == SIGINT;
  if (insists && !alive_.empty() && phase_ == Phase::kKilling) {
    abandon_hosts();
  } else {
    end(explain_interruption(signal_number), insists, now);
  }
}

void Supervisor::cancel(const Cause& cause, Instant now) {
  end_requested_ = true;
  grace_.note_urgency();
  time_the_grace();
  end(cause, false, now);
}

void Supervisor::join_ending(const Cause& cause, bool kill, Instant now) {
  if (is_over() || phase_ == Phase::kInspecting) return;
  tells_cause_ = false;
  end_requested_ |= cause.kind == "killed" || cause.kind == "silence";
  end(cause, kill, now);
}

void Supervisor::end_after_inspection(const Cause& cause, Instant now) {
  if (phase_ != Phase::kRunning || !effects_.inspect()) {
    cancel(cause, now);
    return;
  }
  end_requested_ = true;
  grace_.note_urgency();
  if (!cause_) cause_ = cause;
  last_words_ = cause;
  phase_ = Phase::kInspecting;
}

void Supervisor::finish_inspection(Instant now) {
  if (phase_ == Phase::kInspecting) end(*cause_, false, now);
}

void Supervisor::forward_signal(int signal_number) {
  if (started_ && !is_over()) send(wire::Signal{signal_number});
}

void Supervisor::fail(const Error& error, Instant now) {
  if (cause_ && cause_->status == 0 && error.status == kStatusOwnFailure) {
    last_words_ = cause_.emplace(Cause{error});
  } else if (cause_ && phase_ > Phase::kRunning && !error.message.empty()) {
    effects_.say(error);
  }
  end({error, error.status == kStatusBrokenPipe ? "broken_pipe" : "error"}, false, now);
}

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
  if (noticed_ == Wait::kChecks) return names_.fold(unprepared_) + " to check the program and directory";
  if (noticed_ == Wait::kStrays) return strays_.awaited_text();
  const IdSet unanswered = silent_.common(alive_);
  return format("the job's processes to end on {}{}", names_.fold(alive_),
                unanswered.empty() ? "" : "; no answer from " + names_.fold(unanswered));
}

void Supervisor::review_notice(Instant now) {
  const Wait wait = present_wait();
  if (std::exchange(noticed_, wait) == wait) return;
  wait == Wait::kNothing ? notice_.end() : notice_.begin(now);
}

std::optional<Instant> Supervisor::deadline() const {
  if (is_over()) return std::nullopt;
  const auto notices = earlier(notice_.deadline(), tell_cause_at_);
  return is_suspended() ? notices : earlier(earlier(time_limit_, phase_ends_at_), notices);
}

void Supervisor::on_time_limit(Instant now) {
  time_limit_.reset();
  if (strays_.are_all_on(alive_) && !strays_.has_filters()) {
    send(wire::End{true});  // the job itself has kept the limit
  } else {
    end_after_inspection(explain_timeout(*deadlines_.timeout), now);
  }
}

void Supervisor::on_time(Instant now) {
  if (is_over()) return;
  if (has_passed(tell_cause_at_, now)) {
    tell_cause_at_.reset();
    if (const Error cause = verdict(); !cause.message.empty()) effects_.say_cause(cause);
  }
  if (!is_suspended() && has_passed(time_limit_, now)) {
    on_time_limit(now);
  } else if (is_suspended() || !has_passed(phase_ends_at_, now)) {
    if (has_passed(notice_.deadline(), now)) notice_.show(now, wait_text());
  } else if (phase_ == Phase::kPreparing) {
    end({{format("{} did not finish checking the program and directory within {} (--start-timeout)",
                 names_.fold(unprepared_), seconds_text(deadlines_.start_timeout)),
          "A file system may be hanging there."}},
        true, now);
  } else if (phase_ < Phase::kKilling) {
    end(*cause_, true, now);
  } else {
    abandon_hosts();
  }
}

void Supervisor::abandon_hosts() {
  finish();
  undrained_.remove(alive_);
  if (!undrained_.empty())
    effects_.say({format("the rest of the output from {} is dropped", names_.fold(undrained_))});
  if (alive_.empty()) return;
  lost_.add(silent_.common(alive_));
  effects_.say({format("the job's end is unconfirmed on {}", names_.fold(alive_)),
                "An agent that loses its link ends its ranks by itself."});
}

void Supervisor::finish() {
  if (is_over()) return;
  phase_ = Phase::kOver;
  notice_.end();
  say_folded(problems_, "");
  for (const Error& line : strays_.casualty_lines(grace_given_)) effects_.say(line);
  if (!cause_ && !problems_.empty()) {
    const auto first =
        std::ranges::min_element(problems_, {}, [](const auto& entry) { return entry.second.first(); });
    cause_ = Cause{first->first, "error", std::nullopt, first->second.first()};
  }
  if (failed_ranks_.size() > kMaxFailuresShown) {
    effects_.say({format("{} failed in all: {}", counted(failed_ranks_.size(), "rank"),
                         printable(failed_ranks_.text()))});
  }
  send(wire::Release{});
}

Error Supervisor::verdict() const {
  // An abort with 0 is how OpenSHMEM programs end well, so it is not remarked on.
  return cause_ && cause_->status != 0 ? Error{last_words_.message, last_words_.advice, cause_->status}
                                       : Error{"", "", 0};
}

}  // namespace rankrun::job
