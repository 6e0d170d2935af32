// Finds MPICH's deadlock over a session's communicator that leaves ranks out.
//
// Built without group barriers, MPICH starts every rank of the job when the first communicator is made. A
// rank that makes none waits in MPI_Session_finalize, while its neighbours wait for it in shared memory and
// say nothing to the launcher. Only their stacks tell that from ranks that are slow.
#pragma once

#include <memory>

#include "job/host_job.h"
#include "os/loop.h"
#include "os/stack_reader.h"
#include "pmi/server.h"

namespace rankrun::inspect {

class SessionDeadlockDetector final : public job::RankObserver {
 public:
  SessionDeadlockDetector(os::Loop& loop, IdSet ranks, const pmi::Server& pmi, job::HostJob& job);

  void rank_entered_fence(Rank rank) override;

 private:
  static constexpr Duration kFirstPause{400};

  void look();
  bool is_in_call(Rank rank, std::string_view function);

  IdSet ranks_;
  const pmi::Server& pmi_;
  job::HostJob& job_;
  std::optional<Rank> first_waiter_;
  bool is_waiter_leaving_ = false;
  bool is_other_making_ = false;
  Duration pause_ = kFirstPause;
  std::optional<Result<std::unique_ptr<os::StackReader>>> stack_reader_;
  os::Timer timer_;
};

}  // namespace rankrun::inspect
