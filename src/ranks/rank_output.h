// Reads the ranks' output pipes and passes the bytes to HostJob, as fast as credit allows.
//
// A pipe that is ready while there is no credit joins a queue, and resume() serves that queue when credit
// comes. So the pipes take turns, and a loud rank cannot starve a quiet one. A loud stream that has a file to
// itself may pass to OwnFiles.
#pragma once

#include <deque>
#include <list>

#include "job/host_job.h"
#include "os/loop.h"
#include "ranks/own_files.h"

namespace rankrun::ranks {

class RankOutput {
 public:
  RankOutput(os::Loop& loop, const plan::Streams& streams, job::HostJob& job);

  void add(Rank rank, wire::Stream stream, os::Fd fd);
  void add_message(wire::LibraryMessage message);
  void resume();
  void take_file(const wire::FileGrant& grant) { own_files_.take(grant); }
  void note_ending() { own_files_.stop_asking(); }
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
    uint64_t sent = 0;
    size_t drained = 0;
  };

  void read(Source& source);
  void wait_for_credit(Source& source);
  void close(Source& source);
  void read_again(OwnFiles::Key key);

  os::Loop& loop_;
  const plan::Streams& streams_;
  job::HostJob& job_;
  OwnFiles own_files_;

  std::list<Source> sources_;
  std::deque<Source*> waiting_;
  size_t enlarged_count_ = 0;
  bool draining_ = false;
  bool drained_ = false;
};

}  // namespace rankrun::ranks
