#include "inspect/session_deadlock.h"

#include <algorithm>

#include "ranks/rank_stacks.h"

namespace rankrun::inspect {
namespace {

constexpr Duration kLongestSessionPause = std::chrono::seconds(8);

}  // namespace

SessionDeadlockDetector::SessionDeadlockDetector(os::Loop& loop, IdSet ranks, const pmi::Server& pmi,
                                                 job::HostJob& job)
    : ranks_(std::move(ranks)), pmi_(pmi), job_(job), timer_(loop, [this] { look(); }) {}

void SessionDeadlockDetector::rank_entered_fence(Rank rank) {
  if (first_waiter_) return;
  first_waiter_ = rank;
  timer_.start(pause_);
}

bool SessionDeadlockDetector::is_in_call(Rank rank, std::string_view function) {
  const wire::RankView view = job_.view_of(rank);
  if (view.pid == 0 || view.stage == wire::RankStage::kExited) return false;
  if (!stack_reader_) stack_reader_ = os::StackReader::create();
  if (!*stack_reader_) return false;
  return std::ranges::any_of(ranks::take_stacks(***stack_reader_, view.pid, false).main,
                             [&](const Frame& frame) {
                               return frame.function.ends_with(function);  // it may begin with MPI or PMPI
                             });
}

void SessionDeadlockDetector::look() {
  if (!pmi_.is_mpich_waiting_with_nothing_put()) return;
  const auto is_at = [this](wire::RankStage stage) {
    return [this, stage](Rank rank) { return job_.view_of(rank).stage == stage; };
  };
  const std::vector<Rank> ranks = ranks_.ids();
  const auto running = std::ranges::find_if(ranks, is_at(wire::RankStage::kRunning));
  // A rank that is still loading explains the wait, and is far more common.
  if (running != ranks.end() && std::ranges::none_of(ranks, is_at(wire::RankStage::kBeforeInit))) {
    is_waiter_leaving_ = is_waiter_leaving_ || is_in_call(*first_waiter_, "MPI_Session_finalize");
    if (!is_waiter_leaving_) return;
    // Twice, since other libraries of the family make a communicator of one rank without waiting.
    const bool was_making =
        std::exchange(is_other_making_, is_in_call(*running, "MPI_Comm_create_from_group"));
    if (was_making && is_other_making_) {
      job_.failed(*running, pmi::explain_partial_session(*first_waiter_));
      return;
    }
  }
  pause_ = std::min(pause_ * 2, kLongestSessionPause);
  timer_.start(is_other_making_ ? kFirstPause : pause_);
}

}  // namespace rankrun::inspect
