// Takes in the files that one job brings to this host: the agent's side of wire/copies.h.
//
// A process of its own, rank-files, writes them, since that may block. It gets the pieces through shared
// memory. It then stays, to remove the folder when it is told to, or when the agent and the keeper have gone.
// If it is killed itself, another is forked for that. The keeper is forked only once the files are there.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "job/host_job.h"
#include "os/loop.h"
#include "os/packet_channel.h"
#include "os/signals.h"
#include "plan/rank_environment.h"
#include "wire/copies.h"

namespace rankrun::ranks {

class FileReceiver {
 public:
  struct Events {
    std::function<void(wire::CopyTaken)> taken;
    std::function<void(const wire::CopyOutcome&)> done;  // once, unless remove() comes first
  };

  // `spec` and `host` must outlive it.
  FileReceiver(os::Loop& loop, os::Signals& signals, const plan::JobSpec& spec, const plan::HostFacts& host,
               Events events);
  FileReceiver(const FileReceiver&) = delete;
  FileReceiver& operator=(const FileReceiver&) = delete;
  ~FileReceiver();

  void receive(const job::CopyMessage& message);

  // `then` follows, from the loop, when the folder has gone or has been waited for long enough. Only the
  // first call counts.
  void remove(os::Task then);
  bool is_removed() const { return is_removed_; }

 private:
  void on(const wire::CopyOffer& offer);
  void on(const wire::CopyRound& round) { order(round); }
  void on(const wire::CopyPiece& piece);
  void on(const wire::CopyEnd& end);

  Result<> fork_process(const std::function<void(int socket)>& body);
  void order(const wire::CopyOrder& order);
  void read_events();
  void on_exit(int wait_status);
  void conclude(const wire::CopyOutcome& outcome);
  void remove_in_its_place();
  void drop_ring();

  os::Loop& loop_;
  os::Signals& signals_;
  const plan::JobSpec& spec_;
  const plan::HostFacts& host_;
  Events events_;

  pid_t pid_ = 0;  // 0 while there is no process
  std::unique_ptr<os::Watch> socket_;
  std::optional<os::PacketChannel> channel_;
  std::span<char> ring_;
  uint64_t pieces_ = 0;
  std::string directory_;  // while it may exist
  bool is_done_ = false;
  bool is_removed_ = false;
  os::Task on_removed_;
  os::Timer removal_timer_;
};

// In the keeper: should the agent be killed, the folder stays for as long as this is open.
os::Fd hold_copies(const plan::HostCopies& copies);

}  // namespace rankrun::ranks
