// A file is read without moving its offset. A pipe cannot be wound back, so its first bytes are only copied
// until a rank has read them all: one that ignores its stdin then costs the caller nothing.
#include "frontend/input_forwarder.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "os/files.h"
#include "os/pipes.h"
#include "os/terminal.h"
#include "os/thread.h"

namespace rankrun::frontend {
namespace {

constexpr size_t kPieceSize = size_t{256} << 10;
constexpr size_t kTrialSize = PIPE_BUF;

os::Transfer read_standard_input(std::span<char> buffer, bool only_copy) {
  constexpr useconds_t kBackgroundPause = 100'000;
  while (true) {
    const os::Transfer got = only_copy ? os::peek_pipe(STDIN_FILENO, buffer.first(kTrialSize))
                                       : os::read_some(STDIN_FILENO, buffer);
    if (got.would_block) {
      os::wait_until_ready(STDIN_FILENO, POLLIN);
    } else if (got.error == EIO && os::is_terminal(STDIN_FILENO)) {
      // A background job may not read its terminal, and must not be stopped for trying.
      usleep(kBackgroundPause);
    } else {
      return got;
    }
  }
}

os::Transfer read_file_at(off_t offset, std::span<char> buffer) {
  const ssize_t size = pread(STDIN_FILENO, buffer.data(), buffer.size(), offset);
  if (size < 0) return {.error = errno};

  return {.size = static_cast<size_t>(size)};
}

void take_from_pipe(size_t size) {
  std::array<char, kTrialSize> taken;
  // Another process may have been reading it too.
  size = std::min(size, os::unread_bytes(STDIN_FILENO));
  if (size > 0) os::read_some(STDIN_FILENO, std::span(taken).first(size));
}

}  // namespace

void InputForwarder::start() {
  has_started_ = true;
  const int error = os::start_thread([this] { read_pieces(); });
  if (error != 0)
    loop_.defer([this, error] {
      on_failure_(os::system_failure("start a thread to read standard input", error).value());
    });
}

// The thread. It makes every call on stdin that a stalled file system could hold up.
void InputForwarder::read_pieces() {
  const auto status = os::file_status(STDIN_FILENO);
  const off_t offset = status && S_ISREG(status->st_mode) ? lseek(STDIN_FILENO, 0, SEEK_CUR) : -1;
  std::vector<char> buffer(kPieceSize);
  while (true) {
    may_read_.acquire();
    const bool is_trial = wanted_from_ == 0 && status && S_ISFIFO(status->st_mode);
    const os::Transfer got = offset >= 0 ? read_file_at(offset + static_cast<off_t>(wanted_from_), buffer)
                                         : read_standard_input(buffer, is_trial);
    const wire::Input piece{Shared(std::string(buffer.data(), got.size)), is_trial && got.size > 0};
    loop_.post([this, piece, error = got.error] { take_piece(piece, error); });
  }
}

void InputForwarder::take_piece(wire::Input piece, int error) {
  if (has_finished_) return;
  is_read_under_way_ = false;
  // nohup leaves a descriptor that cannot be read, and a terminal that has hung up gives EIO.
  if (error != 0 && error != EBADF && error != EIO)
    on_failure_(os::system_failure("read standard input", error).value());
  if (!is_read_stale_) return pass_on(piece);
  is_read_stale_ = false;
  if (start_ < 0) early_ = std::move(piece);
  read_if_wanted();
}

void InputForwarder::pass_on(const wire::Input& piece) {
  sent_ += piece.bytes->size();
  on_trial_ = piece.is_trial ? piece.bytes->size() : 0;
  if (!piece.bytes->empty()) awaited_ = hosts_;
  is_wanted_ = false;
  has_sent_end_ = piece.bytes->empty();
  send_(piece);
}

void InputForwarder::receive(const wire::InputTaken& taken) {
  if (taken.received != sent_) return;
  awaited_.remove(taken.host);
  is_wanted_ |= taken.is_hungry;
  read_if_wanted();
}

void InputForwarder::forget(const IdSet& lost_hosts) {
  hosts_.remove(lost_hosts);
  awaited_.remove(lost_hosts);
  read_if_wanted();
}

void InputForwarder::read_if_wanted() {
  if (!awaited_.empty() || !is_wanted_ || is_read_under_way_ || has_sent_end_ || has_finished_) return;
  if (early_) return pass_on(*std::exchange(early_, std::nullopt));
  if (!has_started_) start();
  if (on_trial_ > 0) take_from_pipe(on_trial_);
  on_trial_ = 0;
  is_read_under_way_ = true;
  wanted_from_ = sent_;
  may_read_.release();
}

bool InputForwarder::rewind() {
  if (on_trial_ > 0) take_from_pipe(std::min<size_t>(used_, on_trial_));
  hosts_ = awaited_ = {};
  is_wanted_ = has_sent_end_ = false;
  sent_ = used_ = on_trial_ = 0;
  is_read_stale_ = is_read_under_way_;
  // A rank that had the descriptor itself has moved the offset.
  return start_ >= 0 && lseek(STDIN_FILENO, start_, SEEK_SET) == start_;
}

void InputForwarder::finish() {
  has_finished_ = true;
  // This moves only a file's offset, which neither this process nor a rank that opened the file has moved.
  if (used_ > 0) lseek(STDIN_FILENO, static_cast<off_t>(used_), SEEK_CUR);
  if (on_trial_ > 0) take_from_pipe(std::min<size_t>(used_, on_trial_));
}

}  // namespace rankrun::frontend
