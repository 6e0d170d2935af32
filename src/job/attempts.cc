#include "job/attempts.h"

#include <utility>

#include "base/format.h"
#include "job/moved_job.h"

namespace rankrun::job {
namespace {

// A host on which the first failure comes again and again is likely to be the reason.
std::optional<HostId> failing_host(const AttemptRecord& record) {
  return record.cause && record.cause->kind != Cause::Kind::kLostHost ? record.cause->host : std::nullopt;
}

}  // namespace

std::optional<Error> Attempts::note_loss(const wire::HostLost& lost, const plan::JobSpec& spec, Instant now) {
  const IdSet for_good = lost.takes_behind ? lost.all() : IdSet::of(lost.host);
  IdSet spares = for_good.common(spec.spares);
  spares.remove(lost_);
  lost_.add(for_good);
  may_return_.remove(for_good);
  if (rules_.hosts_can_return && !lost.takes_behind && spec.layout.hosts().contains(lost.host))
    may_return_.add(lost.host);
  has_new_loss_ = true;
  safe_at_ = std::max(safe_at_, now + lost.may_run_for);
  if (spares.empty()) return std::nullopt;
  return Error{format("lost the spare {}: {}", names_.fold(spares), lost.reason)};
}

bool Attempts::is_worth_retrying(const Outcome& outcome) const {
  if (rules_.restarts == 0 || !outcome.cause || outcome.is_end_requested) return false;
  const int status = outcome.cause->status;
  if (status == 0 || tells_of_bad_program(status)) return false;
  if (outcome.has_started) return true;
  // Whatever else keeps a job from starting would do so again.
  return has_new_loss_ && (outcome.spec.attempt > 0 || outcome.cause->kind == Cause::Kind::kLostHost);
}

std::optional<HostId> Attempts::take_spare(plan::JobSpec& spec) const {
  for (const HostId spare : spec.spares.ids()) {
    spec.spares.remove(spare);
    if (names_.main_host(spare) == spare && !spec.layout.hosts().contains(spare)) return spare;
  }
  return std::nullopt;
}

Result<> Attempts::replace_lost_hosts(plan::JobSpec& spec, std::vector<std::string>& steps) const {
  IdSet unreplaced;
  for (const HostId host : spec.layout.hosts().common(lost_).ids()) {
    if (const std::optional<HostId> spare = take_spare(spec)) {
      spec.layout.replace_host(host, *spare);
      steps.push_back(format("{} takes the place of {}", names_[*spare], names_[host]));
    } else if (may_return_.contains(host)) {
      steps.push_back(format("it waits for a host to join in the place of {}", names_[host]));
    } else {
      unreplaced.add(host);
    }
  }
  if (unreplaced.empty()) return {};

  const std::string lack = format("no spare is left for {}", names_.fold(unreplaced));
  const size_t left = spec.layout.hosts().size() - unreplaced.size();
  if (!rules_.least_hosts)
    return fail(lack, "--spares holds hosts back for this, and --min-hosts lets a job go on with fewer.");
  if (left < *rules_.least_hosts)
    return fail(format("{}, and it would have {} (--min-hosts {})", lack, counted(left, "host"),
                       *rules_.least_hosts));
  Result<plan::JobSpec> smaller = without_hosts(spec, unreplaced, names_);
  if (!smaller) return fail(format("{}, and {}", lack, smaller.error().message));
  spec = std::move(*smaller);
  steps.push_back(format("it goes on without {}, with {} on {}", names_.fold(unreplaced),
                         counted(spec.layout.size(), "rank"), counted(left, "host")));
  return {};
}

void Attempts::replace_failing_host(plan::JobSpec& spec, std::vector<std::string>& steps) const {
  if (records_.size() < 2) return;
  const std::optional<HostId> host = failing_host(records_.back());
  if (!host || host != failing_host(records_[records_.size() - 2]) || !spec.layout.hosts().contains(*host))
    return;
  const std::optional<HostId> spare = take_spare(spec);
  if (!spare) return;
  spec.layout.replace_host(*host, *spare);
  steps.push_back(
      format("{} takes the place of {}, where it has failed twice running", names_[*spare], names_[*host]));
}

Attempts::Decision Attempts::conclude(const Outcome& outcome, Instant now) {
  const plan::JobSpec& last = outcome.spec;
  const bool is_retried = is_worth_retrying(outcome);
  has_new_loss_ = false;
  if (outcome.has_started || !is_retried) {
    records_.push_back({last.layout.hosts(), last.layout.size(), began_, now, outcome.cause});
    began_ = now;
  }
  const auto refuse = [](const Error& reason) {
    return Decision{.note = {"the job is not restarted: " + reason.message, reason.advice}};
  };
  const bool has_exited =
      outcome.cause && outcome.cause->kind == Cause::Kind::kExit && !outcome.is_end_requested;
  if (rules_.restarts > 0 && has_exited && tells_of_bad_program(outcome.cause->status))
    return refuse({format("its status {} is that of a program that cannot be run", outcome.cause->status)});
  if (!is_retried) return {};

  const int status = outcome.cause->status;
  if (outcome.has_started && rules_.final_statuses.contains(status))
    return refuse({format("its status {} is in --no-restart-on", status)});
  if (outcome.has_started && !last.has_restarts_left())
    return refuse({format("it has had its {} (--restarts)", counted(last.restarts, "restart"))});
  if (outcome.evicted_hosts == last.layout.hosts() && last.spares.size() < last.layout.hosts().size())
    return refuse({"the scheduler is ending it"});

  plan::JobSpec next = last;
  if (outcome.has_started) ++next.attempt;
  lost_.add(outcome.evicted_hosts);
  next.spares.remove(lost_);
  std::vector<std::string> steps;
  if (!rules_.is_placed_afresh) {
    if (const Result<> replaced = replace_lost_hosts(next, steps); !replaced) return refuse(replaced.error());
    if (outcome.has_started) replace_failing_host(next, steps);
  }
  lost_.remove(std::exchange(may_return_, {}).common(next.layout.hosts()));
  set_layout(next, next.layout, names_);

  std::string text =
      next.attempt == 0 ? "starting the job again" : format("restart {} of {}", next.attempt, next.restarts);
  if (steps.empty() && !rules_.is_placed_afresh && !rules_.hosts_can_return) text += ", on the same hosts";
  if (!steps.empty()) text += ": " + join(steps, "; ");
  Error note{text};
  if (safe_at_ - now > std::chrono::seconds(1))
    note.advice =
        format("It waits {}, until the lost host must have ended its ranks.", seconds_text(safe_at_ - now));
  return {std::move(next), safe_at_, std::move(note)};
}

}  // namespace rankrun::job
