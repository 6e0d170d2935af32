// Writes the caller's stdin to the ranks on this host that read it. The fastest of them sets the pace, and
// what the others have not read is held for them.
//
// The front end sends nothing until it is asked. This class asks, through HostJob::input_taken, whenever it
// has room and again when a rank has had everything; each piece then arrives by feed(). A first piece from a
// pipe is "on trial": the front end has only copied it, and the next is asked for once a rank has really read
// it.
#pragma once

#include <deque>
#include <map>
#include <memory>

#include "job/host_job.h"
#include "os/loop.h"

namespace rankrun::ranks {

inline constexpr size_t kMaxHeldInput = size_t{256} << 20;

class RankInput {
 public:
  RankInput(os::Loop& loop, job::HostJob& job, const IdSet& readers, bool has_other_hosts);

  // `fd` is empty for a rank that is not fed, such as one that has the caller's own descriptor.
  void connect(Rank rank, os::Fd fd);
  void feed(const wire::Input& input);
  // A rank that has exited reads no more, even if a stray holds its pipe.
  void remove(Rank rank);
  void remove_all();
  // What a rank has read of the caller's file by itself.
  void note_read(uint64_t size) { most_read_ = std::max(most_read_, size); }
  // Among the ranks that have been removed.
  uint64_t most_read() const { return most_read_; }

 private:
  struct Reader {
    std::unique_ptr<os::Watch> pipe;  // none until the rank has started, and after the end of the input
    os::Fd remains;                   // then a reading end, which shows how much the rank has left
    uint64_t written = 0;
    bool is_on_trial = false;  // its pipe has been made to show when it is empty
  };
  struct Piece {
    uint64_t end = 0;  // its place in the input
    Shared<std::string> bytes;
  };

  void on_writable(Rank rank);
  void write(Rank rank);
  static void end_trial(Reader& reader);
  void drop(Rank rank);
  void review();
  void say_it_is_full();

  os::Loop& loop_;
  job::HostJob& job_;
  std::map<Rank, Reader> readers_;
  std::deque<Piece> held_;
  size_t held_size_ = 0;
  uint64_t received_ = 0;
  uint64_t most_read_ = 0;
  bool has_other_hosts_;  // with readers, which wait for this one to have room
  bool is_trial_ = false;
  bool has_ended_ = false;
  std::optional<std::pair<uint64_t, bool>> answered_;  // received, and hungry
  os::Timer full_timer_;
};

}  // namespace rankrun::ranks
