#include "frontend/file_worker.h"

#include <atomic>

#include "os/thread.h"

namespace rankrun::frontend {

namespace {

std::atomic<uint64_t> calls_begun = 0;

}  // namespace

uint64_t FileWorker::call_count() { return calls_begun; }

void FileProgress::turn_to(const std::string& path) {
  const std::lock_guard lock(mutex_);
  call_ = {path, ++calls_begun};
}

bool FileProgress::is_abandoned() const {
  const std::lock_guard lock(mutex_);
  return is_abandoned_;
}

void FileWorker::run(Work work) {
  waiting_.push_back(std::move(work));
  start_next();
}

void FileWorker::start_next() {
  if (running_ || waiting_.empty()) return;
  running_ = std::make_shared<FileProgress>();
  const auto body = [this, &loop = loop_, progress = running_, work = std::move(waiting_.front())] {
    loop.post([this, progress, task = work(*progress)] {
      if (progress->is_abandoned()) return;
      running_.reset();
      task();
      start_next();
    });
  };
  waiting_.pop_front();
  const int error = os::start_thread(body);
  // With no process to spare, the risk of a wait is better than a report that is never written.
  if (error != 0) body();
}

void FileWorker::abandon() {
  waiting_.clear();
  if (!running_) return;
  const std::shared_ptr<FileProgress> progress = std::move(running_);
  const std::lock_guard lock(progress->mutex_);
  progress->is_abandoned_ = true;
}

std::optional<job::FileCall> FileWorker::call() const {
  if (!running_) return std::nullopt;
  const std::lock_guard lock(running_->mutex_);
  return running_->call_.path.empty() ? std::nullopt : std::optional(running_->call_);
}

}  // namespace rankrun::frontend
