#include "sweep/job_queue.h"

#include "base/format.h"
#include "views/status_view.h"

namespace rankrun::sweep {

JobQueue::JobQueue(const std::vector<ListedJob>& jobs, uint32_t retries)
    : retries_(retries), states_(jobs.size()) {
  for (size_t place = 0; place < jobs.size(); ++place) {
    places_.emplace(jobs[place].id, place);
    states_[place].demand = jobs[place].demand;
    lanes_.resize(std::max<size_t>(lanes_.size(), jobs[place].demand + 1));
    make_ready(place);
  }
}

void JobQueue::make_ready(size_t job) {
  std::set<size_t>& ready = lanes_[states_[job].demand].ready;
  if (!ready.empty()) fronts_.erase(*ready.begin());
  ready.insert(job);
  fronts_.insert(*ready.begin());
}

void JobQueue::remove_from_lane(size_t job) {
  std::set<size_t>& ready = lanes_[states_[job].demand].ready;
  ready.erase(job);
  fronts_.erase(job);
  if (!ready.empty()) fronts_.insert(*ready.begin());
}

void JobQueue::remember(const StoredResult& result) {
  const auto place = places_.find(result.id);
  if (place == places_.end()) return;  // its line has been removed
  State& state = states_[place->second];
  state.attempts = std::max(state.attempts, result.attempt + 1);
  if (!result.has_succeeded || state.has_succeeded) return;
  state.has_succeeded = true;
  succeeded_earlier_ = ++succeeded_;
  remove_from_lane(place->second);
}

std::optional<size_t> JobQueue::next() const {
  constexpr size_t kUsualWaiting = 64;
  constexpr size_t kWaitingOfEachDemand = 2;
  constexpr size_t kMostWaiting = 1024;
  if (waiting_ >= kMostWaiting) return std::nullopt;
  for (const size_t job : fronts_) {
    if (waiting_ < kUsualWaiting || lanes_[states_[job].demand].waiting < kWaitingOfEachDemand) return job;
  }
  return std::nullopt;
}

uint32_t JobQueue::take(size_t job) {
  remove_from_lane(job);
  ++waiting_;
  ++lanes_[states_[job].demand].waiting;
  return states_[job].attempts++;
}

void JobQueue::end_wait(size_t job) {
  --waiting_;
  --lanes_[states_[job].demand].waiting;
}

bool JobQueue::finish(size_t job, Ending ending) {
  State& state = states_.at(job);
  if (ending == Ending::kCutShort) return false;
  if (ending == Ending::kSuccess) {
    state.has_succeeded = true;
    ++succeeded_;
    return false;
  }
  const bool is_retried = ending == Ending::kFailure && state.retries_used < retries_;
  if (is_retried) ++state.retries_used;
  if (is_retried || ending == Ending::kMishap) {
    make_ready(job);
    return false;
  }
  ++failed_;
  return true;
}

std::string JobQueue::progress_text(size_t running, Duration elapsed) const {
  const size_t left = states_.size() - succeeded_ - failed_;
  const size_t finished = succeeded_ - succeeded_earlier_ + failed_;
  std::string text = format("{} done, {} failed, {} running, {} waiting", succeeded_, failed_, running,
                            left - std::min(left, running));
  if (finished > 0)
    text += format(", about {} left",
                   views::clock_text(elapsed * static_cast<int64_t>(left) / static_cast<int64_t>(finished)));
  return text;
}

std::string JobQueue::summary_text() const {
  const size_t left = states_.size() - succeeded_ - failed_;
  std::string text = format("{}: {} succeeded", counted(states_.size(), "job"), succeeded_);
  if (succeeded_earlier_ > 0) text += format(" ({} of them earlier)", succeeded_earlier_);
  if (failed_ > 0) text += format(", {} failed", failed_);
  if (left > 0) text += format(", {} not finished", left);
  return text;
}

}  // namespace rankrun::sweep
