// Says once that a rank has been stopped by someone else, since the job would wait for it in silence.
//
// The keeper hears when its own children stop. The program behind a wrapper script is none of those, so only
// in such a job are the ranks looked at now and then.
#pragma once

#include <functional>

#include "job/host_job.h"
#include "os/loop.h"

namespace rankrun::inspect {

class StopDetector final : public job::RankObserver {
 public:
  // `is_on_purpose` tells whether a rank is stopped by rankrun's own doing.
  StopDetector(os::Loop& loop, std::string job_id, IdSet ranks, job::HostJob& job,
               std::function<bool(Rank)> is_on_purpose)
      : job_id_(std::move(job_id)),
        ranks_(std::move(ranks)),
        job_(job),
        is_on_purpose_(std::move(is_on_purpose)),
        timer_(loop, [this] { look(); }) {}

  void rank_started(Rank rank, int pid) override;
  void look_soon();

 private:
  void look();

  std::string job_id_;
  IdSet ranks_;  // that have not been named
  job::HostJob& job_;
  std::function<bool(Rank)> is_on_purpose_;
  IdSet stopped_;  // at the last look
  bool is_look_near_ = false;
  os::Timer timer_;
};

}  // namespace rankrun::inspect
