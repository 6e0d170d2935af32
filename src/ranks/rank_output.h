// Reads the ranks' output pipes and passes the bytes to HostJob, as fast as credit allows.
//
// A pipe that is ready while there is no credit joins a queue, and resume() serves that queue when credit
// comes. So the pipes take turns, and a loud rank cannot starve a quiet one.
#pragma once

#include <deque>
#include <list>

#include "job/host_job.h"
#include "os/loop.h"

namespace rankrun::ranks {

class RankOutput {
 public:
  RankOutput(os::Loop& loop, job::HostJob& job) : loop_(loop), job_(job) {}

  void add(Rank rank, wire::Stream stream, os::Fd fd);
  void resume();
  // The ranks have gone. Delivers what the pipes hold, without waiting for a stray to close them.
  void drain();

 private:
  struct Source {
    Source(RankOutput& owner, Rank its_rank, wire::Stream its_stream, os::Fd fd);

    Rank rank;
    wire::Stream stream;
    os::Watch watch;
    bool is_waiting = false;
    bool is_enlarged = false;
    bool is_mid_line = false;
    size_t drained = 0;
  };

  void read(Source& source);
  void wait_for_credit(Source& source);
  void close(Source& source);

  os::Loop& loop_;
  job::HostJob& job_;

  std::list<Source> sources_;
  std::deque<Source*> waiting_;
  size_t enlarged_count_ = 0;
  bool draining_ = false;
  bool drained_ = false;
};

}  // namespace rankrun::ranks
