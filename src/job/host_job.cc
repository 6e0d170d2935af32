#include "job/host_job.h"

#include <csignal>

#include "job/exit_rule.h"

namespace rankrun::job {

using FailureKind = wire::Failure::Kind;

HostJob::HostJob(Shared<plan::JobSpec> spec, HostId host, Ranks& ranks, Report report)
    : spec_(std::move(spec)),
      host_(host),
      ranks_(ranks),
      report_(std::move(report)),
      waits_(
          spec_->layout, host,
          {.send = [this](wire::Message message) { this->report(std::move(message)); },
           .stranded = [this](Rank waiter, const wire::GoneRank& gone) { report_stranding(waiter, gone); }}) {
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
  if (order.ranks.empty()) {
    ranks_.signal(order.number);
  } else {
    ranks_.signal_chosen(order);
  }
}

void HostJob::on(const wire::DeathCheck& /*order*/) {
  note_the_dying();
  if (dying_.empty()) report(wire::DeathCheckDone{IdSet::of(host_)});
}

void HostJob::on(const wire::End& order) {
  if (!is_told_to_end_ && !ended_) report(wire::EndHeard{IdSet::of(host_)});
  if (order.names_the_dying && !is_told_to_end_ && !dying_.empty()) {
    warn({format("the MPI program of rank {} had already ended without finalizing, which may be the cause",
                 dying_.first()),
          "Its status came too late, as when the rank's script goes on after the program."});
  }
  end(order);
}

void HostJob::on(const wire::Release& /*order*/) {
  released_ = true;
  end({.kill = true});
  ranks_.resume_output();
}

void HostJob::on(const wire::Fence& fence) {
  if (fence.protocol == wire::Protocol::kPmi && fence.label.empty() && !fence.has_more) {
    have_all_joined_ = true;
    for (const auto& [rank, state] : states_) {
      wait_ended({rank, WaitId::Kind::kPmiFence});
      waits_.end_wait({rank, WaitId::Kind::kInit});
    }
  }
  ranks_.wire_up(fence);
}

void HostJob::on(const wire::ModexRequest& request) {
  const bool is_answered = waits_.intercept(request);
  if (!is_answered) ranks_.wire_up(request);
}

void HostJob::on(const wire::ModexReply& reply) {
  const bool has_stranded = waits_.intercept(reply);
  if (!has_stranded) ranks_.wire_up(reply);
}

void HostJob::on(const wire::RanksDied& deaths) {
  if (!started_ || is_ending_) return;
  ranks_.wire_up(deaths);
  if (spec_->tolerance != plan::Tolerance::kHydra || deaths.job != spec_->id) return;
  // A rank that is not yet in init has no handler, and would die of it.
  wire::Signal signal{SIGUSR1};
  for (const auto& [rank, state] : states_) {
    if (state.stage == Stage::kJoined && !state.exited) signal.ranks.add(rank);
  }
  ranks_.signal_chosen(signal);
}

void HostJob::on(const wire::Prepare& /*order*/) { ranks_.prepare(); }

void HostJob::prepared(wire::Prepared outcome) {
  outcome.hosts = IdSet::of(host_);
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
  if (auto* terminated = std::get_if<wire::Terminated>(&message)) {
    is_terminated_ = true;
    terminated->host = host_;
  }
  if (!released_) report_(std::move(message));
}

// Open MPI cannot bear a death while it starts.
bool HostJob::can_others_outlive(const RankState& state) const {
  if (spec_->tolerance == plan::Tolerance::kNone || state.stage != Stage::kJoined) return false;
  return spec_->tolerance == plan::Tolerance::kHydra || state.passed_fence;
}

void HostJob::report_failure(FailureKind kind, std::optional<Rank> rank, int code, std::string detail) {
  if (is_ending_ && !(rank && dying_.contains(*rank))) return;
  if (kind == FailureKind::kAborted) note_the_dying();  // they may yet turn out to have caused it
  const RankState state = rank ? states_.at(*rank) : RankState{};
  wire::Failure failure{kind,
                        host_,
                        rank,
                        state.pid,
                        code,
                        std::move(detail),
                        state.stage == Stage::kJoined && !state.abort_message};
  failure.is_survivable =
      state.exited && !state.aborted && kind != FailureKind::kOwn && can_others_outlive(state);
  is_ending_ |= ends_job(failure, *spec_) && !may_be_harmless(kind, *spec_);
  report(std::move(failure));
}

void HostJob::report_stranding(Rank waiter, wire::GoneRank gone) {
  if (is_ending_) return;
  is_ending_ = true;
  // A step's agents leave with their tasks, so nothing is amiss with that rank's host.
  using enum wire::GoneRank::Before;
  if (spec_->is_step() && gone.before == kUnknown)
    gone.before = states_.at(waiter).passed_fence ? kBarrier : kInit;
  report(wire::Failure{.kind = FailureKind::kStranded,
                       .host = host_,
                       .rank = waiter,
                       .pid = states_.at(waiter).pid,
                       .awaited = gone});
}

void HostJob::started(Rank rank, int pid) {
  states_.at(rank).pid = pid;
  for (RankObserver* observer : observers_) observer->rank_started(rank, pid);
}

void HostJob::joined(Rank rank, std::string_view protocol) {
  RankState& state = states_.at(rank);
  state.stage = Stage::kJoined;
  state.protocol = protocol;
  waits_.joined(rank);
  for (RankObserver* observer : observers_) observer->rank_joined(rank);
  if (any_joined_) return;
  any_joined_ = true;
  report(wire::Joined{});
}

void HostJob::needs_peers(Rank rank) {
  states_.at(rank).needs_peers = true;
  if (!have_all_joined_)
    waits_.enter_barrier({rank, WaitId::Kind::kInit}, {wire::Barrier::Kind::kInit, all_ranks()});
}

void HostJob::entered_fence(Rank rank) {
  waits_.enter_barrier({rank, WaitId::Kind::kPmiFence}, {wire::Barrier::Kind::kPmiFence, all_ranks()});
  for (RankObserver* observer : observers_) observer->rank_entered_fence(rank);
}

void HostJob::wait_ended(const WaitId& id, bool succeeded) {
  const bool was_in_barrier = waits_.is_in_barrier(id.rank);
  if (succeeded) {
    waits_.end_wait(id);
  } else {
    waits_.withdraw(id);
  }
  if (!was_in_barrier || waits_.is_in_barrier(id.rank)) return;
  states_.at(id.rank).passed_fence = true;
  if (spec_->tolerance == plan::Tolerance::kUlfm && !is_wired_up_) report(wire::WiredUp{});
  is_wired_up_ = true;
}

void HostJob::finalized(Rank rank) {
  states_.at(rank).stage = Stage::kFinalized;
  waits_.end_waits_of(rank);
}

wire::RankView HostJob::view_of(Rank rank) const {
  using wire::RankStage;
  const RankState& state = states_.at(rank);
  const RankStage stage = state.exited                       ? RankStage::kExited
                          : state.stage == Stage::kFinalized ? RankStage::kFinalized
                          : waits_.is_in_barrier(rank)       ? RankStage::kInFence
                          : state.stage == Stage::kJoined    ? RankStage::kRunning
                                                             : RankStage::kBeforeInit;
  return {rank, host_, state.pid, stage, state.passed_fence, state.needs_peers, std::string(state.protocol)};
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
  if (dying_.empty()) report(wire::DeathCheckDone{IdSet::of(host_)});
}

// In a step, Slurm decides what follows from a task's end, unless MPI ranks would wait for it for ever. They
// will not if Slurm is ending them too.
bool HostJob::is_left_to_slurm(const RankState& state, const RankExit& exit) const {
  const bool has_crashed = exit.signaled && exit.code != SIGTERM;
  return spec_->is_step() && (state.stage != Stage::kJoined || (is_terminated_ && !has_crashed));
}

void HostJob::report_exit(Rank rank, const RankExit& exit) {
  const RankState& state = states_.at(rank);
  const bool has_failed = exit.signaled || exit.code != 0;
  const bool is_unfinalized = state.stage == Stage::kJoined && !spec_->conventions.allows_unfinalized &&
                              (spec_->layout.size() > 1 || !spec_->parent_id.empty() || has_called_out_);
  if (is_left_to_slurm(state, exit)) {
    // srun says what there is to say.
  } else if (has_failed) {
    report_failure(exit.signaled ? FailureKind::kSignaled : FailureKind::kExited, rank, exit.code,
                   exit.evidence);
  } else if (is_unfinalized) {
    report_failure(FailureKind::kUnfinalized, rank, 0, exit.evidence);
  }
  if ((has_failed || is_unfinalized) && can_others_outlive(state)) {
    waits_.end_waits_of(rank);  // no fence will wait for it
  } else if (!is_ending_) {
    // After the report above, so that a failure is known before a wait that it strands.
    waits_.exited(rank, state.pid);
  }
}

void HostJob::failed(std::optional<Rank> rank, const Error& error) {
  report_failure(FailureKind::kOwn, rank, error.status,
                 error.advice.empty() ? error.message : error.message + "\n" + error.advice);
}

void HostJob::all_ended(wire::Ended ended) {
  ended_ = true;
  ended.hosts = IdSet::of(host_);
  report(std::move(ended));
}

void HostJob::note_output(Rank rank) {
  for (RankObserver* observer : observers_) observer->rank_wrote(rank);
}

void HostJob::output(wire::Output output) {
  note_output(output.rank);
  allowance_.spend(cost_of(output));
  report(std::move(output));
}

}  // namespace rankrun::job
