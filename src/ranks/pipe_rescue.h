// Keeps a rank's program able to print after a scheduler's SIGTERM has killed the filter behind it.
//
// Slurm signals every process of a job. In "app | tee log" that ends tee at once, and app, which has trapped
// the signal in order to write a checkpoint, would die of SIGPIPE at its first line. So the keeper, which
// gets the signal too, calls begin() to hold every such pipe open. It then calls take_unread() while
// is_active(), and hands each pipe that has lost its reader to the agent, as more output of the rank.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "base/id_set.h"
#include "base/text.h"
#include "os/pipes.h"

namespace rankrun::ranks {

class PipeRescue {
 public:
  struct Pipe {
    Rank rank = 0;
    os::Fd reading_end;
  };

  // A pipe that the agent reads anyway.
  void note_agents_pipe(int fd);

  // Its process group is remembered, since a wrapper may be reaped before the signal reaches the keeper.
  void note_rank(pid_t pid, Rank rank) { ranks_by_group_[pid] = rank; }

  void begin();
  bool is_active() const { return !held_.empty(); }
  std::vector<Pipe> take_unread();

 private:
  std::map<pid_t, Rank> ranks_by_group_;
  std::set<os::PipeId> agents_pipes_;
  std::map<os::PipeId, Pipe> held_;
  Instant ends_at_{};
};

}  // namespace rankrun::ranks
