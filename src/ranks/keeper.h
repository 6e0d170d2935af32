// The agent's side of a keeper: see keeper_process.cc.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "os/signals.h"
#include "ranks/keeper_protocol.h"
#include "wire/ending.h"

namespace rankrun::ranks {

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
    virtual void keeper_warned(const Error& warning) = 0;
    virtual void strays_linger(wire::Lingering strays) = 0;
    // The keeper has gone, and so has every process of the job that is not among the casualties as stuck.
    virtual void keeper_finished(std::vector<wire::Casualty> casualties) = 0;
  };

  static Result<std::unique_ptr<Keeper>> start(os::Loop& loop, os::Signals& signals, const KeeperPlan& plan,
                                               Listener& listener);
  Keeper(os::Loop& loop, os::Signals& signals, const KeeperPlan& plan, Listener& listener, os::Fd socket,
         pid_t pid);

  void order(KeeperOrder order);

 private:
  bool read_event();
  void hand_over_streams(pid_t pid);
  void on_exit(int wait_status);
  void clean_up_in_its_place();
  void note_waiting(bool for_filters, std::string_view names);
  void wake_if_stopped();
  void expect_end();
  void check_progress();

  os::Signals& signals_;
  const RankCommands& commands_;
  plan::Streams streams_;
  Listener& listener_;
  os::Watch socket_;
  pid_t pid_;
  std::string job_id_;
  std::string directory_;
  size_t unended_ranks_;
  std::map<pid_t, Rank> ranks_;  // that are running
  std::optional<std::pair<Rank, RankStreams>> starting_;
  std::vector<wire::Casualty> casualties_;
  wire::Lingering strays_;
  os::Timer stop_timer_;
  os::Timer watchdog_;
  Duration stuck_for_{};
  Duration dying_cpu_time_{};
  bool end_requested_ = false;
  bool keep_strays_;
  bool finished_ = false;
};

}  // namespace rankrun::ranks
