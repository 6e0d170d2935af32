#include "inspect/stop_detector.h"

#include "base/format.h"
#include "ranks/rank_processes.h"

namespace rankrun::inspect {
namespace {

constexpr Duration kTimeBetweenLooks = std::chrono::seconds(5);
// A rank must be stopped at two looks that are this far apart.
constexpr Duration kTimeToStayStopped = std::chrono::seconds(1);

}  // namespace

void StopDetector::rank_started(Rank /*rank*/, int /*pid*/) {
  if (!timer_.is_running()) timer_.start(kTimeBetweenLooks);
}

void StopDetector::look_soon() {
  if (!std::exchange(is_look_near_, true)) timer_.start(kTimeToStayStopped);
}

void StopDetector::look() {
  is_look_near_ = false;
  if (job_.is_ending()) return;
  const IdSet stopped_before = std::exchange(stopped_, {});
  bool has_wrapper = false;
  for (const Rank rank : ranks_.ids()) {
    const wire::RankView view = job_.view_of(rank);
    if (view.pid == 0 || view.stage == wire::RankStage::kExited) continue;
    has_wrapper = has_wrapper || ranks::is_wrapper(view.pid);
    if (!is_on_purpose_(rank) && ranks::is_rank_stopped(view.pid)) stopped_.add(rank);
  }

  const IdSet lasting = stopped_.common(stopped_before);
  if (!lasting.empty()) {
    ranks_.remove(lasting);
    stopped_.remove(lasting);
    const bool is_one = lasting.size() == 1;
    job_.warn({format("{} {} {} stopped, and the job is waiting for {}", is_one ? "rank" : "ranks",
                      lasting.text(), is_one ? "is" : "are", is_one ? "it" : "them"),
               format("To let {} run, use: rankctl signal CONT {} --ranks {}", is_one ? "it" : "them",
                      job_id_, lasting.text())});
  }
  if (!stopped_.empty()) {
    look_soon();
  } else if (has_wrapper) {
    timer_.start(kTimeBetweenLooks);
  }
}

}  // namespace rankrun::inspect
