#include "job/host_job.h"

#include "job/exit_rule.h"

namespace rankrun::job {

using FailureKind = wire::Failure::Kind;

HostJob::HostJob(Shared<plan::JobSpec> spec, HostId host, Ranks& ranks, Report report)
    : spec_(std::move(spec)), host_(host), ranks_(ranks), report_(std::move(report)) {
  for (const Rank rank : spec_->layout.ranks_on(host).ids()) states_[rank] = {};
}

void HostJob::receive(const wire::Message& message) {
  std::visit(
      [this]<class T>(const T& body) {
        if constexpr (wire::kEndsAtHost<T>) this->on(body);
      },
      message);
}

void HostJob::on(const wire::Credit& credit) {
  allowance_.add(credit);
  ranks_.resume_output();
}

void HostJob::on(const wire::Start& order) {
  started_ = true;
  ranks_.start(order);
}

void HostJob::on(const wire::Signal& order) {
  if (!started_) return;
  order.ranks.empty() ? ranks_.signal(order.number) : ranks_.signal_chosen(order);
}

void HostJob::on(const wire::DeathCheck& /*order*/) {
  note_the_dying();
  if (dying_.empty()) report(wire::DeathCheckDone{host_});
}

void HostJob::on(const wire::End& order) {
  if (!is_told_to_end_ && !ended_) report(wire::EndHeard{host_});
  end(order);
}

void HostJob::on(const wire::Release& /*order*/) {
  released_ = true;
  end({.kill = true});
  ranks_.resume_output();
}

void HostJob::on(const wire::Departed& departed) {
  earliest_departure_ = departed;
  for (const auto& [rank, state] : states_) check_stranded(rank);
}

void HostJob::on(const wire::Prepare& /*order*/) { ranks_.prepare(); }

void HostJob::prepared(wire::Prepared outcome) {
  outcome.host = host_;
  report(std::move(outcome));
}

void HostJob::end(const wire::End& order) {
  is_ending_ = true;
  is_told_to_end_ = true;
  if (started_ && !ended_) ranks_.end(order);
}

void HostJob::note_the_dying() {
  for (const auto& [rank, state] : states_) {
    if (!is_ending_ && state.stage == Stage::kJoined && !state.exited && !state.aborted &&
        ranks_.is_dying(state.pid))
      dying_.add(rank);
  }
  is_ending_ = true;
}

void HostJob::report(wire::Message message) {
  has_called_out_ |= std::holds_alternative<plan::Call>(message);
  if (!released_) report_(std::move(message));
}

void HostJob::report_failure(FailureKind kind, std::optional<Rank> rank, int code, std::string detail) {
  if (is_ending_ && !(rank && dying_.contains(*rank))) return;
  if (kind == FailureKind::kAborted) note_the_dying();  // they may yet turn out to have caused it
  is_ending_ |= ends_job(kind, spec_->keep_going);
  const RankState state = rank ? states_.at(*rank) : RankState{};
  report(wire::Failure{kind, host_, rank, state.pid, code, std::move(detail),
                       state.stage == Stage::kJoined && !state.abort_message});
}

void HostJob::started(Rank rank, int pid) {
  states_.at(rank).pid = pid;
  for (RankObserver* observer : observers_) observer->rank_started(rank, pid);
}

void HostJob::joined(Rank rank, std::string_view protocol) {
  RankState& state = states_.at(rank);
  state.stage = Stage::kJoined;
  state.protocol = protocol;
  for (RankObserver* observer : observers_) observer->rank_joined(rank);
  if (!std::exchange(any_joined_, true)) report(wire::Joined{});
}

void HostJob::needs_peers(Rank rank) {
  states_.at(rank).needs_peers = true;
  check_stranded(rank);
}

void HostJob::set_waiting(Rank rank, bool is_in_fence) {
  const auto state = states_.find(rank);
  if (state == states_.end()) return;
  state->second.passed_fence |= std::exchange(state->second.in_fence, is_in_fence) && !is_in_fence;
}

wire::RankView HostJob::view_of(Rank rank) const {
  using wire::RankStage;
  const RankState& state = states_.at(rank);
  const RankStage stage = state.exited                       ? RankStage::kExited
                          : state.stage == Stage::kFinalized ? RankStage::kFinalized
                          : state.in_fence                   ? RankStage::kInFence
                          : state.stage == Stage::kJoined    ? RankStage::kRunning
                                                             : RankStage::kBeforeInit;
  return {rank, host_, state.pid, stage, state.passed_fence, state.needs_peers, std::string(state.protocol)};
}

void HostJob::entered_fence(Rank rank) {
  ++states_.at(rank).fences;
  for (RankObserver* observer : observers_) observer->rank_entered_fence(rank);
  check_stranded(rank);
}

void HostJob::check_stranded(Rank rank) {
  const RankState& state = states_.at(rank);
  if (!earliest_departure_ || state.exited || state.stage == Stage::kFinalized) return;
  if (state.fences > earliest_departure_->fences || (state.needs_peers && !earliest_departure_->joined)) {
    report_failure(FailureKind::kStranded, rank, 0, {});
  }
}

void HostJob::aborted(Rank rank, std::optional<int> code, std::string_view message) {
  RankState& state = states_.at(rank);
  state.aborted = true;
  if (!code) {
    state.abort_message = message;
    return;
  }
  // In some libraries MPI_Abort returns, and the program would run on until the order to end arrives.
  if (!state.exited && state.pid != 0 && !is_told_to_end_) ranks_.freeze(state.pid);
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
  for (RankObserver* observer : observers_) observer->rank_exited(rank, exit);
  if (state.abort_message) aborted(rank, exit.signaled ? 1 : exit.code, *state.abort_message);
  if (!state.aborted) report_exit(rank, exit);
  if (!dying_.contains(rank)) return;
  dying_.remove(rank);
  if (dying_.empty()) report(wire::DeathCheckDone{host_});
}

void HostJob::report_exit(Rank rank, const RankExit& exit) {
  const RankState& state = states_.at(rank);
  if (exit.signaled || exit.code != 0) {
    report_failure(exit.signaled ? FailureKind::kSignaled : FailureKind::kExited, rank, exit.code,
                   exit.evidence);
  } else if (state.stage == Stage::kJoined &&
             (spec_->layout.size() > 1 || !spec_->parent_id.empty() || has_called_out_)) {
    report_failure(FailureKind::kUnfinalized, rank, 0, {});
  }
  if (is_ending_ || spec_->layout.size() == 1) return;  // nobody can be waiting for it
  report(wire::Departed{rank, state.pid, state.fences, state.stage != Stage::kOutside});
}

void HostJob::failed(std::optional<Rank> rank, const Error& error) {
  report_failure(FailureKind::kOwn, rank, error.status,
                 error.advice.empty() ? error.message : error.message + "\n" + error.advice);
}

void HostJob::all_ended(wire::Ended ended) {
  ended_ = true;
  ended.host = host_;
  report(std::move(ended));
}

void HostJob::output(wire::Output output) {
  for (RankObserver* observer : observers_) observer->rank_wrote(output.rank);
  allowance_.spend(cost_of(output));
  report(std::move(output));
}

}  // namespace rankrun::job
