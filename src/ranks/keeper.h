// The agent's side of a job's keeper process (ranks/keeper_process.h).
//
// prepare() forks the keeper, which answers through Listener::keeper_prepared. If the job goes ahead, the
// owner sends StartRanks by order(), hears of each rank, and at last gets keeper_finished. That call always
// comes: a keeper that is killed is replaced by one that only cleans up, and one that is stuck is given up.
// If the job does not go ahead, destroying this object kills the keeper, without waiting for it.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "os/packet_channel.h"
#include "os/signals.h"
#include "plan/rank_environment.h"
#include "ranks/keeper_watchdog.h"
#include "wire/keeper_messages.h"

namespace rankrun::ranks {

class Keeper {
 public:
  // The agent's ends of them. The last two may be empty.
  struct RankStreams {
    os::Fd pmi, output, errors, input;
  };

  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void keeper_prepared(const wire::KeeperPrepared& news) = 0;
    // `pid` is 0 if the keeper was killed before it could tell it.
    virtual void rank_started(Rank rank, int pid, RankStreams streams) = 0;
    virtual void rank_exited(const wire::RankExited& exit) = 0;
    // More of what the rank writes to its stdout.
    virtual void pipe_rescued(Rank rank, os::Fd pipe) = 0;
    virtual void files_made(const wire::FilesMade& files) = 0;
    virtual void keeper_failed(std::optional<Rank> rank, const Error& error) = 0;
    virtual void keeper_warned(const Error& warning) = 0;
    virtual void rank_raised(const wire::RankError& error) = 0;
    virtual void some_rank_stopped() = 0;
    virtual void strays_linger(wire::Lingering strays) = 0;
    // Every process of the job has gone, but for casualties that are stuck.
    virtual void keeper_finished(std::vector<wire::Casualty> casualties) = 0;
  };

  // All of these must outlive it.
  Keeper(os::Loop& loop, os::Signals& signals, const plan::JobSpec& spec, const plan::HostFacts& host,
         Listener& listener);
  Keeper(const Keeper&) = delete;
  Keeper& operator=(const Keeper&) = delete;
  ~Keeper();

  Result<> prepare();
  void order(const wire::KeeperOrder& order);

 private:
  enum class Stage : uint8_t { kPreparing, kReady, kRunning, kCleaningUp, kOver };

  Result<> fork_process(const std::function<void(int socket)>& body);
  void read_events(size_t at_most);
  void on(wire::KeeperPrepared& news, os::Packet& packet);
  void on(const wire::RankStarting& starting, os::Packet& packet);
  void on(const wire::RankStarted& started, os::Packet& packet);
  void on(const wire::RankNotStarted& failure, os::Packet& packet);
  void on(const wire::RankExited& exit, os::Packet& packet);
  void on(const wire::PipeRescued& rescued, os::Packet& packet);
  void on(const wire::FilesMade& files, os::Packet& packet);
  void on(wire::Lingering& strays, os::Packet& packet);
  void on(const wire::Casualty& casualty, os::Packet& packet);
  void on(const wire::RankError& error, os::Packet& /*packet*/) { listener_.rank_raised(error); }
  void on(const wire::RankStopped& /*stopped*/, os::Packet& /*packet*/) { listener_.some_rank_stopped(); }
  void on(const wire::KeeperFinished& finished, os::Packet& packet);
  void hand_over_streams(pid_t pid);

  void on_exit(int wait_status);
  void replace_killed_keeper();
  void kill_orphans();
  void wake_if_stopped();
  void give_up();
  void finish();

  os::Loop& loop_;
  os::Signals& signals_;
  const plan::JobSpec& spec_;
  const plan::HostFacts& host_;
  Listener& listener_;
  Stage stage_ = Stage::kPreparing;

  pid_t pid_ = 0;  // 0 while there is no process
  std::unique_ptr<os::Watch> socket_;
  std::optional<os::PacketChannel> channel_;
  bool has_said_finished_ = false;
  std::optional<Error> death_;  // how it was killed, if it was

  // For a second keeper.
  wire::KeeperPrepared prepared_;
  plan::BindingAgreement agreement_;

  std::optional<std::pair<Rank, RankStreams>> starting_;  // between RankStarting and RankStarted
  std::map<pid_t, Rank> running_;
  size_t unended_ranks_;
  wire::Lingering strays_;  // as last told to the listener
  std::vector<wire::Casualty> casualties_;

  KeeperWatchdog watchdog_;
  os::Timer stop_timer_;
  os::Timer orphan_timer_;
  Instant orphans_given_up_at_{};
};

}  // namespace rankrun::ranks
