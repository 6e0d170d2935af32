// The output files that this host writes itself, so that their bytes need not pass through the launch host.
//
// Every stream begins by way of the front end. When one that has a file to itself has become loud, RankOutput
// calls ask(), and reads no more of it while its way() is undecided. The front end's answer goes to take().
// If this host then finds the very same file, a FileCopier carries on where the front end has stopped.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "job/host_job.h"
#include "ranks/file_copier.h"

namespace rankrun::ranks {

class OwnFiles {
 public:
  using Key = std::pair<Rank, wire::Stream>;
  enum class Way : uint8_t { kFrontEnd, kUndecided, kOwnFile };

  struct Events {
    std::function<void(Key)> decided;
    os::Task closed;  // a file, after finish()
  };

  OwnFiles(os::Loop& loop, job::HostJob& job, Events events);

  // Does nothing if the stream has been asked for before.
  void ask(Key key);
  void take(const wire::FileGrant& grant);
  // Leaves all undecided streams with the front end. It may be gone, and then no answer would come.
  void stop_asking();
  Way way(Key key) const;

  // Only for Way::kOwnFile.
  void add_pipe(Key key, os::Fd pipe) { files_.at(key).copier->add_pipe(std::move(pipe)); }
  // Puts it where the stream goes: two hosts that append to one file can overwrite each other.
  void add_message(Key key, wire::LibraryMessage message);

  // Has the copiers take what is left in their pipes.
  void finish();
  bool are_all_closed() const { return open_count_ == 0; }

 private:
  struct File {
    Way way = Way::kUndecided;
    std::unique_ptr<FileCopier> copier;
    std::vector<wire::LibraryMessage> early_messages;  // while it is undecided
    uint64_t seen_progress = 0;
    int looks_without_progress = 0;
    bool is_stalled = false;
  };

  void decide(Key key, Way way);
  void note_stall(File& file, bool is_stalled);
  void look();

  os::Loop& loop_;
  job::HostJob& job_;
  Events events_;
  std::map<Key, File> files_;
  size_t open_count_ = 0;
  os::Timer look_timer_;
  bool may_ask_ = true;
  bool is_finishing_ = false;
};

}  // namespace rankrun::ranks
