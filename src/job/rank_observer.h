// For parts that only look at a job's ranks, such as the one that answers rankctl. HostJob tells each of its
// observers what every rank does, so the code that runs ranks need not know of them.
#pragma once

#include <string>

#include "base/id_set.h"
#include "base/text.h"

namespace rankrun::job {

struct RankExit {
  bool signaled = false;
  int code = 0;          // the exit status or the signal
  std::string evidence;  // of the cause, such as a lack of memory
  Duration cpu_time{};
  uint64_t peak_memory_kib = 0;
};

// HostJob's own state is up to date when these are called.
class RankObserver {
 public:
  virtual ~RankObserver() = default;

  virtual void rank_started(Rank /*rank*/, int /*pid*/) {}
  // It has made contact through PMI or PMIx.
  virtual void rank_joined(Rank /*rank*/) {}
  virtual void rank_entered_fence(Rank /*rank*/) {}
  virtual void rank_wrote(Rank /*rank*/) {}
  virtual void rank_exited(Rank /*rank*/, const RankExit& /*exit*/) {}
};

}  // namespace rankrun::job
