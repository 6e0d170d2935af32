#include "frontend/background_writer.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/uio.h>
#include <unistd.h>

#include <set>
#include <span>

#include "os/files.h"
#include "os/thread.h"

namespace rankrun::frontend {
namespace {

constexpr size_t kMaxPiecesAtOnce = 256;
constexpr size_t kMaxBytesAtOnce = size_t{256} << 10;

size_t weight_of(const std::string& bytes) {
  constexpr size_t kPieceOverhead = 64;
  return bytes.capacity() + kPieceOverhead;
}

int write_parts(int fd, std::span<iovec> parts) {
  while (!parts.empty()) {
    const ssize_t written = writev(fd, parts.data(), static_cast<int>(parts.size()));
    if (written < 0 && errno != EAGAIN && errno != EINTR) return errno;
    if (written < 0) os::wait_until_ready(fd, POLLOUT);
    auto left = static_cast<size_t>(std::max<ssize_t>(written, 0));
    while (!parts.empty() && left >= parts.front().iov_len) {
      left -= parts.front().iov_len;
      parts = parts.subspan(1);
    }
    if (parts.empty()) break;
    iovec& unfinished = parts.front();
    unfinished = {static_cast<char*>(unfinished.iov_base) + left, unfinished.iov_len - left};
  }
  return 0;
}

// NFS does that at the close of any descriptor of the file. Unlike fsync, it waits for no local disk.
int send_to_server(int fd) {
  const int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
  return copy < 0 || close(copy) == 0 ? 0 : errno;
}

}  // namespace

// Returns how much was written. Waking the thread for every piece took a fifth of a loud job's time.
size_t BackgroundWriter::write_at_once(const Destination& destination, std::string_view bytes) {
  constexpr size_t kLoudPiece = size_t{32} << 10;
  // File systems differ in how well they keep the promise not to wait.
  if (!S_ISFIFO(destination.mode) && !S_ISCHR(destination.mode)) return 0;
  DestinationState& state = states_[&destination];
  if (state.has_refused_write_at_once || backlog_ > 0) return 0;
  if (bytes.size() >= kLoudPiece && !state.is_enlarged) {
    state.is_enlarged = true;
    os::enlarge_pipe(destination.fd, kMaxBytesAtOnce);
  }
  const iovec part{const_cast<char*>(bytes.data()), bytes.size()};
  const ssize_t written = pwritev2(destination.fd, &part, 1, -1, RWF_NOWAIT);
  // Terminals and older kernels refuse the flag. A real error is met again, and reported, by the thread.
  if (written < 0 && errno != EAGAIN) state.has_refused_write_at_once = true;
  if (written <= 0) return 0;
  ++progress_;
  return static_cast<size_t>(written);
}

void BackgroundWriter::write(const Destination& destination, std::string bytes) {
  bytes.erase(0, write_at_once(destination, bytes));
  if (bytes.empty()) return;
  enqueue({&destination, std::move(bytes)});
}

void BackgroundWriter::flush(const Destination& destination, std::function<void(bool)> then) {
  enqueue({&destination, {}, std::move(then)});
}

void BackgroundWriter::enqueue(Piece piece) {
  has_thread_ = has_thread_ || (!may_block_ && os::start_thread([this] { run(); }) == 0);
  // With no process to spare, waiting for the reader is better than losing the message that says so.
  if (!has_thread_) return write_and_report({std::move(piece)});
  {
    const std::lock_guard lock(mutex_);
    backlog_ += weight_of(piece.bytes);
    queue_.push_back(std::move(piece));
  }
  has_work_.notify_one();
}

bool BackgroundWriter::is_down_to(size_t level) {
  const std::lock_guard lock(mutex_);
  if (backlog_ <= level) return true;
  awaited_level_ = std::max(awaited_level_.value_or(0), level);
  return false;
}

// Consecutive pieces for one destination.
std::vector<BackgroundWriter::Piece> BackgroundWriter::take_batch() {
  std::unique_lock lock(mutex_);
  has_work_.wait(lock, [this] { return !queue_.empty(); });
  std::vector<Piece> batch;
  const Destination* destination = queue_.front().destination;
  size_t size = 0;
  while (!queue_.empty() && queue_.front().destination == destination) {
    size += queue_.front().bytes.size();
    batch.push_back(std::move(queue_.front()));
    queue_.pop_front();
    if (batch.size() >= kMaxPiecesAtOnce || size >= kMaxBytesAtOnce || batch.back().after_flush) break;
  }
  return batch;
}

int BackgroundWriter::write_batch(const std::vector<Piece>& batch) {
  std::vector<iovec> parts;
  parts.reserve(batch.size());
  for (const Piece& piece : batch)
    parts.push_back({const_cast<char*>(piece.bytes.data()), piece.bytes.size()});
  const Destination& destination = *batch.front().destination;
  if (destination.fd >= 0) {
    const int error = write_parts(destination.fd, parts);
    return error == 0 && batch.back().after_flush ? send_to_server(destination.fd) : error;
  }

  constexpr int kFlags = O_WRONLY | O_APPEND | O_CLOEXEC;
  int fd = open(destination.name.c_str(), kFlags);
  if (fd < 0 && errno == ENOENT) {  // it has been renamed, as when logs are rotated
    os::make_parent_directories(destination.name);
    fd = open(destination.name.c_str(), kFlags | O_CREAT | O_EXCL, 0666);
  }
  if (fd < 0) return errno;
  const int error = write_parts(fd, parts);
  const int close_error = close(fd) == 0 ? 0 : errno;
  return error != 0 ? error : close_error;
}

void BackgroundWriter::write_and_report(const std::vector<Piece>& batch) {
  const Destination* destination = batch.front().destination;
  current_destination_ = destination;
  const int error = failed_.contains(destination) ? 0 : write_batch(batch);
  if (batch.back().after_flush) batch.back().after_flush(error == 0 && !failed_.contains(destination));
  current_destination_ = nullptr;
  if (error != 0) {
    failed_.insert(destination);
    loop_.post([this, destination, error] { on_failure_(*destination, error); });
  }
  ++progress_;
}

void BackgroundWriter::run() {
  while (true) {
    const std::vector<Piece> batch = take_batch();
    write_and_report(batch);
    std::unique_lock lock(mutex_);
    for (const Piece& piece : batch) backlog_ -= weight_of(piece.bytes);
    if (!awaited_level_ || backlog_ > *awaited_level_) continue;
    awaited_level_.reset();
    lock.unlock();
    loop_.post(on_progress_);
  }
}

}  // namespace rankrun::frontend
