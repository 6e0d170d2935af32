// Writes the caller's stdin to the ranks on this host that read it, one piece at a time.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "job/host_job.h"
#include "os/loop.h"

namespace rankrun::agent {

class RankInput {
 public:
  RankInput(os::Loop& loop, job::HostJob& job, const IdSet& readers);

  void connect(Rank rank, os::Fd fd);
  void feed(const Shared<std::string>& bytes);
  // A rank that has exited reads no more, even if a stray holds its pipe.
  void remove(Rank rank);
  void remove_all();

 private:
  struct Reader {
    std::unique_ptr<os::Watch> pipe;  // none until the rank has started
    size_t written = 0;
  };

  void write(Rank rank);
  void answer_if_taken();

  os::Loop& loop_;
  job::HostJob& job_;
  std::map<Rank, Reader> readers_;
  std::optional<Shared<std::string>> piece_;
  IdSet behind_;  // the readers that have not had all of it
};

}  // namespace rankrun::agent
