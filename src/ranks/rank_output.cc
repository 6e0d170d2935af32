#include "ranks/rank_output.h"

namespace rankrun::ranks {
namespace {

constexpr size_t kDefaultPipeSize = size_t{64} << 10;
constexpr size_t kBusyPipeSize = size_t{256} << 10;
// A user's pipes share 64 MiB, beyond which the kernel makes all new ones tiny.
constexpr size_t kMaxEnlargedPipes = 32;
// The most that a pipe can hold. More than this comes from a stray that is still writing.
constexpr size_t kMaxToDrain = size_t{1} << 20;

}  // namespace

RankOutput::Source::Source(RankOutput& owner, Rank its_rank, wire::Stream its_stream, os::Fd fd)
    : rank(its_rank),
      stream(its_stream),
      watch(owner.loop_, std::move(fd), [&owner, this] { owner.read(*this); }) {}

void RankOutput::add(Rank rank, wire::Stream stream, os::Fd fd) {
  if (fd) sources_.emplace_back(*this, rank, stream, std::move(fd));
}

void RankOutput::wait_for_credit(Source& source) {
  source.watch.want_read(false);
  if (!source.is_waiting) waiting_.push_back(&source);
  source.is_waiting = true;
}

void RankOutput::read(Source& source) {
  if (!job_.wants_output()) {
    wait_for_credit(source);
    return;
  }
  const auto buffer = os::scratch_buffer();
  const os::Transfer got = os::read_some(source.watch.fd(), buffer);
  if (got.size > 0) {
    source.is_mid_line = buffer[got.size - 1] != '\n';
    job_.output({source.rank, source.stream, std::string(buffer.data(), got.size)});
  }
  if (got.size >= kDefaultPipeSize && enlarged_count_ < kMaxEnlargedPipes && !source.is_enlarged) {
    source.is_enlarged = true;
    os::enlarge_pipe(source.watch.fd(), kBusyPipeSize);
    ++enlarged_count_;
  }
  if (draining_) source.drained += got.size;
  if (got.is_closed() || (draining_ && (got.would_block || source.drained > kMaxToDrain))) {
    close(source);
  } else if (draining_) {
    wait_for_credit(source);
  }
}

void RankOutput::close(Source& source) {
  source.watch.close();
  if (source.is_mid_line) job_.output({source.rank, source.stream, {}});
}

void RankOutput::resume() {
  while (!waiting_.empty() && job_.wants_output()) {
    Source& source = *waiting_.front();
    waiting_.pop_front();
    source.is_waiting = false;
    if (!draining_) source.watch.want_read(true);
    read(source);
  }
  if (!draining_ || !waiting_.empty() || drained_) return;
  drained_ = true;
  job_.all_drained();
}

void RankOutput::drain() {
  draining_ = true;
  for (Source& source : sources_) {
    if (source.watch.is_open()) wait_for_credit(source);
  }
  resume();
}

}  // namespace rankrun::ranks
