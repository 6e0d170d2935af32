// Which of a sweep's jobs runs next, which runs again, and how far the sweep has got. Jobs are known by their
// places in the list.
//
// Jobs are handed to the pool in order, and only some dozens wait there at a time: enough for small jobs to
// fill the gaps that large ones leave. Beyond those, a few of each demand may wait, so that a long run of
// lines for busy hosts or GPUs holds up no other.
#pragma once

#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "base/text.h"
#include "sweep/result_line.h"

namespace rankrun::sweep {

// How an attempt has ended.
enum class Ending : uint8_t {
  kSuccess,
  kFailure,
  kFinalFailure,  // another attempt would end the same way
  kMishap,        // no fault of the job's, such as a lost host
  kCutShort,      // the sweep itself is ending
};

class JobQueue {
 public:
  JobQueue(const std::vector<ListedJob>& jobs, uint32_t retries);

  // For each stored result, before the first take().
  void remember(const StoredResult& result);

  // None if no job is left, or enough are waiting.
  std::optional<size_t> next() const;
  // Takes that one, and gives the number of its attempt.
  uint32_t take(size_t job);
  // Once for each take(), before finish().
  void end_wait(size_t job);
  size_t waiting_count() const { return waiting_; }
  // Returns whether the job has failed for good.
  bool finish(size_t job, Ending ending);

  bool has_succeeded(size_t job) const { return states_[job].has_succeeded; }
  bool have_all_succeeded() const { return succeeded_ == states_.size(); }

  // "120 done, 2 failed, 16 running, 362 waiting, about 6:02 left"
  std::string progress_text(size_t running, Duration elapsed) const;
  // "500 jobs: 498 succeeded (120 of them earlier), 2 failed"
  std::string summary_text() const;

 private:
  struct State {
    uint32_t attempts = 0;
    uint32_t retries_used = 0;
    uint32_t demand = 0;
    bool has_succeeded = false;
  };

  struct Lane {
    std::set<size_t> ready;
    size_t waiting = 0;
  };

  void make_ready(size_t job);
  void remove_from_lane(size_t job);

  uint32_t retries_;
  std::vector<State> states_;
  std::unordered_map<std::string_view, size_t> places_;  // by id
  std::vector<Lane> lanes_;                              // by demand
  std::set<size_t> fronts_;                              // the first ready job of each lane
  size_t waiting_ = 0;
  size_t succeeded_ = 0;
  size_t succeeded_earlier_ = 0;
  size_t failed_ = 0;
};

}  // namespace rankrun::sweep
