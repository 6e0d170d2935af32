// The agent's side of a keeper: see keeper_process.cc.
#pragma once

#include <functional>
#include <memory>

#include "agent/keeper_protocol.h"
#include "os/signals.h"

namespace rankrun::agent {

class Keeper {
 public:
  struct RankStreams {
    os::Fd pmi, output, errors, input;  // the last two may be empty
  };

  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void rank_started(Rank rank, int pid, RankStreams streams) = 0;
    virtual void rank_exited(const KeeperEvent& exit) = 0;
    virtual void keeper_failed(std::optional<Rank> rank, const Error& error) = 0;
    // The keeper has gone, and so has every process of the job.
    virtual void keeper_finished() = 0;
  };

  static Result<std::unique_ptr<Keeper>> start(os::Loop& loop, os::Signals& signals, const KeeperPlan& plan,
                                               Listener& listener);
  Keeper(os::Loop& loop, os::Signals& signals, const KeeperPlan& plan, Listener& listener, os::Fd socket,
         pid_t pid);

  void order(KeeperOrder order);

 private:
  bool read_event();
  void on_exit(int wait_status);
  void clean_up_in_its_place();

  os::Signals& signals_;
  const RankCommands& commands_;
  plan::Streams streams_;
  Listener& listener_;
  os::Watch socket_;
  time_t started_at_ = time(nullptr);
  bool keep_strays_;
  bool finished_ = false;
};

}  // namespace rankrun::agent
