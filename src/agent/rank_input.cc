#include "agent/rank_input.h"

namespace rankrun::agent {

RankInput::RankInput(os::Loop& loop, job::HostJob& job, const IdSet& readers) : loop_(loop), job_(job) {
  for (const Rank rank : readers.ids()) readers_[rank];
}

void RankInput::connect(Rank rank, os::Fd fd) {
  if (!fd) return;
  readers_.at(rank).pipe =
      std::make_unique<os::Watch>(loop_, std::move(fd), os::Task(), [this, rank] { write(rank); });
  write(rank);
}

void RankInput::feed(const Shared<std::string>& bytes) {
  piece_ = bytes;
  for (auto& [rank, reader] : readers_) {
    reader.written = 0;
    behind_.add(rank);
  }
  for (const Rank rank : behind_.ids()) write(rank);
  answer_if_taken();
}

void RankInput::write(Rank rank) {
  Reader& reader = readers_.at(rank);
  if (!reader.pipe || !behind_.contains(rank)) return;
  const std::string_view piece = **piece_;
  const os::Transfer sent =
      piece.empty() ? os::Transfer{} : os::write_some(reader.pipe->fd(), piece.substr(reader.written));
  if (sent.is_closed()) {
    remove(rank);
    return;
  }
  reader.written += sent.size;
  reader.pipe->want_write(reader.written < piece.size());
  if (reader.written == piece.size()) behind_.remove(rank);
  answer_if_taken();
}

void RankInput::remove(Rank rank) {
  if (auto reader = readers_.extract(rank)) loop_.dispose(std::move(reader.mapped().pipe));
  behind_.remove(rank);
  answer_if_taken();
}

void RankInput::remove_all() {
  while (!readers_.empty()) remove(readers_.begin()->first);
}

void RankInput::answer_if_taken() {
  if (!piece_ || !behind_.empty()) return;
  piece_.reset();
  job_.input_taken(!readers_.empty());
}

}  // namespace rankrun::agent
