#include "ranks/rank_input.h"

#include <unistd.h>

#include <algorithm>

#include "base/format.h"
#include "os/pipes.h"

namespace rankrun::ranks {
namespace {

constexpr size_t kInputPipeSize = size_t{64} << 10;
constexpr size_t kHeldPieceOverhead = 128;
// A rank that is only slow makes room sooner than this.
constexpr Duration kTimeToStayFull = std::chrono::seconds(3);

}  // namespace

RankInput::RankInput(os::Loop& loop, job::HostJob& job, const IdSet& readers, bool has_other_hosts)
    : loop_(loop),
      job_(job),
      has_other_hosts_(has_other_hosts),
      full_timer_(loop, [this] { say_it_is_full(); }) {
  for (const Rank rank : readers.ids()) readers_[rank];
}

void RankInput::connect(Rank rank, os::Fd fd) {
  if (!fd) {
    const bool was_reader = readers_.erase(rank) > 0;
    if (was_reader && has_other_hosts_) review();
    return;
  }
  readers_.at(rank).pipe =
      std::make_unique<os::Watch>(loop_, std::move(fd), os::Task(), [this, rank] { on_writable(rank); });
  write(rank);
  review();
}

void RankInput::feed(const wire::Input& input) {
  is_trial_ = input.is_trial;
  has_ended_ = input.bytes->empty();
  received_ += input.bytes->size();
  held_.push_back({received_, input.bytes});
  held_size_ += input.bytes->size() + kHeldPieceOverhead;
  for (auto next = readers_.begin(); next != readers_.end();) write((next++)->first);
  review();
}

void RankInput::end_trial(Reader& reader) {
  if (reader.is_on_trial) os::enlarge_pipe(reader.pipe->fd(), kInputPipeSize);
  reader.is_on_trial = false;
}

void RankInput::on_writable(Rank rank) {
  Reader& reader = readers_.at(rank);
  if (reader.is_on_trial && os::unread_bytes(reader.pipe->fd()) > 0) {
    drop(rank);  // the rank has closed it
  } else {
    end_trial(reader);
    write(rank);
  }
  review();
}

void RankInput::write(Rank rank) {
  Reader& reader = readers_.at(rank);
  if (!reader.pipe) return;
  const int fd = reader.pipe->fd();
  if (is_trial_ && reader.written == 0) reader.is_on_trial = os::shrink_pipe(fd);
  if (!is_trial_) end_trial(reader);
  while (reader.written < received_) {
    const Piece& piece = *std::ranges::upper_bound(held_, reader.written, {}, &Piece::end);
    const std::string_view rest =
        std::string_view(*piece.bytes).substr(piece.bytes->size() - (piece.end - reader.written));
    const os::Transfer sent = os::write_some(fd, rest);
    if (sent.is_closed()) return drop(rank);
    reader.written += sent.size;
    if (sent.size < rest.size()) break;
  }
  reader.pipe->want_write(reader.written < received_ || reader.is_on_trial);
  if (reader.written < received_ || !has_ended_) return;
  reader.remains = os::reopen_pipe(getpid(), fd).value_or(os::Fd());
  reader.pipe->close();
  loop_.dispose(std::move(reader.pipe));
}

void RankInput::drop(Rank rank) {
  auto entry = readers_.extract(rank);
  Reader& reader = entry.mapped();
  const uint64_t unread = os::unread_bytes(reader.pipe ? reader.pipe->fd() : reader.remains.get());
  most_read_ = std::max(most_read_, reader.written - std::min(unread, reader.written));
  if (reader.pipe) reader.pipe->close();
  loop_.dispose(std::move(reader.pipe));
}

void RankInput::remove(Rank rank) {
  if (!readers_.contains(rank)) return;
  drop(rank);
  review();
}

void RankInput::remove_all() {
  if (readers_.empty()) return;
  while (!readers_.empty()) drop(readers_.begin()->first);
  review();
}

void RankInput::review() {
  uint64_t slowest = received_;
  bool is_hungry = false;
  for (const auto& [rank, reader] : readers_) {
    slowest = std::min(slowest, reader.written);
    is_hungry |= reader.pipe && reader.written == received_ && !reader.is_on_trial;
  }
  for (; !held_.empty() && held_.front().end <= slowest; held_.pop_front()) {
    held_size_ -= held_.front().bytes->size() + kHeldPieceOverhead;
    full_timer_.stop();
  }
  if (has_ended_) return;
  if (held_size_ >= kMaxHeldInput) {
    if (!full_timer_.is_running()) full_timer_.start(kTimeToStayFull);
  } else if (const std::pair state(received_, is_hungry); !answered_ || *answered_ < state) {
    answered_ = state;
    job_.input_taken(received_, is_hungry);
  }
}

void RankInput::say_it_is_full() {
  job_.warn({format("{} of input is being held for ranks that do not read it, which is the limit, so every "
                    "rank's input waits",
                    size_text(kMaxHeldInput)),
             "Name the one rank that reads with --stdin RANK, or let the others close their stdin."});
}

}  // namespace rankrun::ranks
