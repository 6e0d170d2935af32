#include "job/host_job.h"

#include "job/exit_rule.h"

namespace rankrun::job {

using FailureKind = wire::Failure::Kind;

HostJob::HostJob(Shared<plan::JobSpec> spec, HostId host, Ranks& ranks, Report report)
    : spec_(std::move(spec)), host_(host), ranks_(ranks), report_(std::move(report)) {
  for (const Rank rank : spec_->layout.ranks_on(host).ids()) states_[rank] = {};
}

void HostJob::receive(const wire::Message& message) {
  if (const auto* credit = std::get_if<wire::Credit>(&message)) {
    allowance_.add(*credit);
    ranks_.resume_output();
  } else if (std::holds_alternative<wire::Prepare>(message)) {
    prepare();
  } else if (const auto* start = std::get_if<wire::Start>(&message)) {
    started_ = true;
    ranks_.start(*start);
  } else if (const auto* signal = std::get_if<wire::Signal>(&message)) {
    if (started_) ranks_.signal(signal->number);
  } else if (const auto* order = std::get_if<wire::End>(&message)) {
    end(order->kill);
  } else if (std::holds_alternative<wire::Release>(message)) {
    released_ = true;
    end(true);
    ranks_.resume_output();
  } else if (const auto* departed = std::get_if<wire::Departed>(&message)) {
    earliest_departure_ = *departed;
    for (const auto& [rank, state] : states_) check_stranded(rank);
  } else if (const auto* input = std::get_if<wire::Input>(&message)) {
    ranks_.feed_input(input->bytes);
  } else {
    ranks_.wire_up(message);
  }
}

void HostJob::prepare() {
  wire::Prepared prepared{host_};
  if (auto checked = ranks_.prepare(prepared.findings); !checked)
    prepared.problem = std::move(checked.error());
  report(std::move(prepared));
}

void HostJob::end(bool kill) {
  doomed_ = true;
  if (started_ && !ended_) ranks_.end(kill);
}

void HostJob::report(wire::Message message) {
  if (!released_) report_(std::move(message));
}

void HostJob::report_failure(FailureKind kind, std::optional<Rank> rank, int code, std::string detail) {
  if (doomed_) return;
  doomed_ = ends_job(kind, spec_->keep_going);
  report(wire::Failure{kind, host_, rank, rank ? states_.at(*rank).pid : 0, code, std::move(detail)});
}

void HostJob::joined(Rank rank) { states_.at(rank).stage = Stage::kJoined; }

void HostJob::entered_fence(Rank rank) {
  ++states_.at(rank).fences;
  check_stranded(rank);
}

void HostJob::check_stranded(Rank rank) {
  const RankState& state = states_.at(rank);
  if (earliest_departure_ && state.fences > earliest_departure_->fences && !state.exited &&
      state.stage != Stage::kFinalized) {
    report_failure(FailureKind::kStranded, rank, 0, {});
  }
}

void HostJob::aborted(Rank rank, std::optional<int> code, std::string_view message) {
  RankState& state = states_.at(rank);
  if (!code) {
    state.abort_message = message;
    return;
  }
  // In some libraries MPI_Abort returns, and the program would run on until the order to end arrives.
  if (!state.exited && state.pid != 0) ranks_.freeze(state.pid);
  report_failure(FailureKind::kAborted, rank, *code, std::string(message));
}

void HostJob::abort_overdue() {
  for (auto& [rank, state] : states_) {
    if (state.abort_message) aborted(rank, 1, *state.abort_message);
  }
}

void HostJob::exited(Rank rank, const RankExit& exit) {
  RankState& state = states_.at(rank);
  state.exited = true;
  if (state.abort_message) {
    aborted(rank, exit.signaled ? 1 : exit.code, *state.abort_message);
  } else if (exit.signaled || exit.code != 0) {
    report_failure(exit.signaled ? FailureKind::kSignaled : FailureKind::kExited, rank, exit.code,
                   exit.evidence);
  } else if (state.stage == Stage::kJoined && spec_->layout.size() > 1) {
    report_failure(FailureKind::kUnfinalized, rank, 0, {});
  }
  if (!doomed_) report(wire::Departed{rank, state.pid, state.fences, state.stage != Stage::kOutside});
}

void HostJob::failed(std::optional<Rank> rank, const Error& error) {
  report_failure(FailureKind::kOwn, rank, error.status,
                 error.advice.empty() ? error.message : error.message + "\n" + error.advice);
}

void HostJob::all_ended() {
  ended_ = true;
  report(wire::Ended{host_});
}

void HostJob::output(wire::Output output) {
  allowance_.spend(cost_of(output));
  report(std::move(output));
}

}  // namespace rankrun::job
