#include "ranks/pipe_rescue.h"

#include <unistd.h>

#include "os/clock.h"
#include "os/files.h"
#include "os/processes.h"

namespace rankrun::ranks {
namespace {

// A reader that is still there by then has outlived the signal.
constexpr Duration kTimeForReadersToDie = std::chrono::seconds(2);

}  // namespace

void PipeRescue::note_agents_pipe(int fd) {
  if (const auto status = os::file_status(fd)) agents_pipes_.emplace(status->st_dev, status->st_ino);
}

void PipeRescue::begin() {
  ends_at_ = os::now() + kTimeForReadersToDie;
  for (const pid_t pid : os::descendants_of(getpid())) {
    const auto rank = ranks_by_group_.find(getpgid(pid));
    if (rank == ranks_by_group_.end()) continue;
    for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
      const auto end = os::pipe_end(pid, fd);
      if (!end || agents_pipes_.contains(end->pipe) || held_.contains(end->pipe)) continue;
      if (auto reading_end = os::reopen_pipe(pid, fd))
        held_[end->pipe] = {rank->second, std::move(*reading_end)};
    }
  }
}

std::vector<PipeRescue::Pipe> PipeRescue::take_unread() {
  std::set<os::PipeId> with_readers;
  for (const pid_t pid : os::descendants_of(getpid())) {
    for (const os::PipeEnd& end : os::pipe_ends(pid)) {
      if (!end.writes) with_readers.insert(end.pipe);
    }
  }
  std::vector<Pipe> unread;
  for (auto& [id, pipe] : held_) {
    if (with_readers.contains(id)) continue;
    agents_pipes_.insert(id);
    unread.push_back(std::move(pipe));
  }
  const bool is_over = os::now() >= ends_at_;
  std::erase_if(held_, [&](const auto& entry) { return is_over || !with_readers.contains(entry.first); });
  return unread;
}

}  // namespace rankrun::ranks
