// Gathers evidence for the warning that an MPI program never contacted rankrun.
//
// An MPI library that finds no launcher runs each rank as a job of its own, a "singleton", and says nothing.
// As an observer of HostJob, this looks at rank 0's libraries and variables a few times after it has started.
#pragma once

#include <string>

#include "job/host_job.h"
#include "os/loop.h"

namespace rankrun::inspect {

class SingletonDetector final : public job::RankObserver {
 public:
  SingletonDetector(os::Loop& loop, const plan::JobSpec& spec, const job::HostJob& job);

  // The MPI library that rank 0's program names, if any. It serves for a program that is too quick to be
  // seen.
  void note_linked_library(std::string library) { linked_library_ = std::move(library); }
  void rank_started(Rank rank, int pid) override;
  // At the job's end: which library it was and why it may have missed us. Empty if there was none.
  std::string finding() const;

 private:
  void look();

  const plan::JobSpec& spec_;
  const job::HostJob& job_;
  os::Timer timer_;
  Duration pause_{20};
  int pid_ = 0;
  std::string linked_library_;
  std::string finding_;
};

}  // namespace rankrun::inspect
