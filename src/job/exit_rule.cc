#include "job/exit_rule.h"

#include <array>

#include "base/signal_names.h"
#include "base/text.h"

namespace rankrun::job {
namespace {

std::string rank_text(Rank rank, std::string_view host, int pid) {
  return pid == 0 ? format("rank {} on {}", rank, host) : format("rank {} on {} (pid {})", rank, host, pid);
}

}  // namespace

std::string_view name_of(Cause::Kind kind) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"exit", "signal", "abort", "unfinalized", "left_early", "timeout", "silence", "interrupted", "killed",
       "start", "lost_host", "broken_pipe", "error"});
  static_assert(kNames.size() == static_cast<size_t>(Cause::Kind::kError) + 1);
  return kNames.at(static_cast<size_t>(kind));
}

bool ends_job(const wire::Failure& failure, const plan::JobSpec& spec) {
  using enum wire::Failure::Kind;
  if (failure.kind == kAborted || failure.kind == kStranded || failure.kind == kOwn) return true;
  const bool is_plain_exit = failure.kind == kExited && !failure.had_peers;
  const bool is_forgiven =
      spec.keep_going || failure.is_survivable || (is_plain_exit && spec.conventions.forgives_plain_exits);
  return !is_forgiven;
}

bool may_be_harmless(wire::Failure::Kind kind, const plan::JobSpec& spec) {
  return spec.is_step() && kind == wire::Failure::Kind::kUnfinalized;
}

int status_of_abort(int code) {
  constexpr int kLowByte = 0xff;
  return code != 0 && (code & kLowByte) == 0 ? kLowByte : code & kLowByte;
}

namespace {

Cause::Kind kind_of_cause(wire::Failure::Kind kind) {
  using enum wire::Failure::Kind;
  switch (kind) {
    case kExited:
      return Cause::Kind::kExit;
    case kSignaled:
      return Cause::Kind::kSignal;
    case kAborted:
      return Cause::Kind::kAbort;
    case kUnfinalized:
      return Cause::Kind::kUnfinalized;
    case kStranded:
      return Cause::Kind::kLeftEarly;
    case kOwn:
      break;
  }
  return Cause::Kind::kError;
}

Error text_of(const wire::Failure& failure, const HostNames& names) {
  using enum wire::Failure::Kind;
  const std::string who =
      failure.rank ? rank_text(*failure.rank, names[failure.host], failure.pid) : names[failure.host];
  switch (failure.kind) {
    case kExited:
      return {format("{} exited with status {}", who, failure.code), failure.detail, failure.code};
    case kSignaled:
      return {format("{} died of {}", who, signal_text(failure.code)), failure.detail,
              kStatusSignalBase + failure.code};
    case kAborted:
      return {format("{} aborted the job with code {}", who, failure.code),
              failure.detail == "N/A" ? "" : printable(trim(failure.detail), 500),
              status_of_abort(failure.code)};
    case kUnfinalized:
      if (failure.is_survivable)
        return {format("{} exited with status 0 without finalizing", who), failure.detail, kStatusLeftEarly};
      return {
          format("{} exited with status 0 without finalizing, so the other ranks cannot finish", who),
          format("Every rank that calls MPI_Init must call MPI_Finalize, or MPI_Abort to end the job.{}{}",
                 failure.detail.empty() ? "" : "\n", failure.detail),
          kStatusLeftEarly};
    case kStranded:
    case kOwn:
      break;
  }
  return {format("{}: {}", who, failure.detail), "", failure.code};
}

// The rank that has gone is at fault, and not the one that reports it.
Cause explain_stranding(const wire::Failure& waiter, const HostNames& names) {
  using enum wire::GoneRank::Before;
  const wire::GoneRank& gone = *waiter.awaited;
  const std::string waiting = rank_text(waiter.rank.value_or(0), names[waiter.host], waiter.pid);
  if (gone.before == kUnknown) {
    return {{format("lost host {} after its rank {} had exited, and {} is waiting for that rank",
                    names[gone.host], gone.rank, waiting)},
            Cause::Kind::kLostHost,
            std::nullopt,
            gone.host};
  }
  std::string_view when = "before init";
  std::string advice = "If one rank calls MPI_Init, every rank must.";
  if (gone.before == kBarrier) {
    when = "before a barrier";
    advice = "Every member of a barrier must enter it. MPI_Init and MPI_Finalize each have one.";
  } else if (gone.before == kValue) {
    when = "without putting a value";
    advice = "Put and commit each value that other ranks ask for, before the rank exits.";
  }
  const std::string message = format("{} exited {}, and {} is waiting for it",
                                     rank_text(gone.rank, names[gone.host], gone.pid), when, waiting);
  return {{message, advice, kStatusLeftEarly}, Cause::Kind::kLeftEarly, gone.rank, gone.host};
}

}  // namespace

Cause explain_failure(const wire::Failure& failure, const HostNames& names) {
  if (failure.awaited) return explain_stranding(failure, names);
  Cause cause{text_of(failure, names), kind_of_cause(failure.kind), failure.rank, failure.host};
  cause.isolation = failure.isolation;
  return cause;
}

Cause explain_loss(const wire::HostLost& lost, const HostNames& names) {
  Error error{format("lost host {}: {}", names[lost.host], lost.reason)};
  if (!lost.behind.empty()) {
    error.advice = format("The ranks on {} were reached through it, and end too.", names.fold(lost.behind));
  }
  return {error, Cause::Kind::kLostHost, std::nullopt, lost.host};
}

Cause explain_interruption(int signal_number) {
  return {
      {format("the job was ended by {}", signal_text(signal_number)), "", kStatusSignalBase + signal_number},
      Cause::Kind::kInterrupted};
}

bool tells_of_bad_program(int status) { return status == kStatusNotExecutable || status == kStatusNotFound; }

bool is_failure_of_rank(const Cause& cause) {
  return cause.rank && cause.status != 0 && cause.kind != Cause::Kind::kError;
}

wire::Verdict verdict_for(const std::optional<Cause>& cause, bool arose_in_first_job) {
  if (!cause) return {};
  const bool is_abort = cause->kind == Cause::Kind::kAbort;
  const bool has_culprit = arose_in_first_job && (is_abort || cause->kind == Cause::Kind::kExit ||
                                                  cause->kind == Cause::Kind::kSignal);
  return {cause->status, is_abort, has_culprit ? cause->rank : std::nullopt};
}

std::optional<int> status_of_task(const wire::Verdict& verdict, Rank rank, bool was_ended) {
  if (verdict.is_abort) return verdict.culprit.value_or(rank) == rank ? verdict.status : 0;
  if (!verdict.culprit) return verdict.status;
  // Those that rankrun has ended must not hide the culprit's status behind their signals.
  return was_ended && rank != verdict.culprit ? std::optional(0) : std::nullopt;
}

Cause explain_timeout(Duration limit) {
  return {
      {format("the job ran past its time limit of {} (--timeout)", seconds_text(limit)), "", kStatusTimeout},
      Cause::Kind::kTimeout};
}

}  // namespace rankrun::job
