// Runs system calls on the user's files away from the event loop, since any of them hangs for as long as its
// file system does.
//
// run() takes a piece of work. The pieces run one at a time, in order, each on a thread of its own, so a
// launch that names no file has no thread. A piece returns a task, which is then run on the loop with its
// result.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "job/front_end.h"
#include "os/loop.h"

namespace rankrun::frontend {

// What a piece of work and the loop know of each other. Both threads use it.
class FileProgress {
 public:
  // The work calls this before it touches `path`, so that a long wait can name the file.
  void turn_to(const std::string& path);
  // Nobody waits for the work any more, so it should change nothing further.
  bool is_abandoned() const;

 private:
  friend class FileWorker;

  mutable std::mutex mutex_;
  job::FileCall call_;
  bool is_abandoned_ = false;
};

class FileWorker {
 public:
  // It must own all that it uses, because it may be abandoned and run on.
  using Work = std::function<os::Task(FileProgress&)>;

  explicit FileWorker(os::Loop& loop) : loop_(loop) {}
  FileWorker(const FileWorker&) = delete;
  FileWorker& operator=(const FileWorker&) = delete;
  ~FileWorker() { abandon(); }

  void run(Work work);
  // Forgets all work, running or waiting. Its tasks are never run.
  void abandon();

  // What the running work is at.
  std::optional<job::FileCall> call() const;
  // How often any work has turned to a file.
  static uint64_t call_count();

 private:
  void start_next();

  os::Loop& loop_;
  std::deque<Work> waiting_;
  std::shared_ptr<FileProgress> running_;
};

}  // namespace rankrun::frontend
