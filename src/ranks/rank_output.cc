#include "ranks/rank_output.h"

namespace rankrun::ranks {
namespace {

constexpr size_t kDefaultPipeSize = size_t{64} << 10;
constexpr size_t kBusyPipeSize = size_t{256} << 10;
// A user's pipes share 64 MiB, beyond which the kernel makes all new ones tiny.
constexpr size_t kMaxEnlargedPipes = 32;
// Handing a file over takes a round trip and a flush, which only a stream that has come this far earns back.
constexpr uint64_t kBytesOfLoudStream = uint64_t{512} << 10;

}  // namespace

RankOutput::Source::Source(RankOutput& owner, Rank its_rank, wire::Stream its_stream, os::Fd fd)
    : rank(its_rank),
      stream(its_stream),
      watch(owner.loop_, std::move(fd), [&owner, this] { owner.read(*this); }) {}

RankOutput::RankOutput(os::Loop& loop, const plan::Streams& streams, job::HostJob& job)
    : loop_(loop),
      streams_(streams),
      job_(job),
      own_files_(
          loop, job,
          {.decided = [this](OwnFiles::Key key) { read_again(key); }, .closed = [this] { resume(); }}) {}

void RankOutput::add(Rank rank, wire::Stream stream, os::Fd fd) {
  if (fd) sources_.emplace_back(*this, rank, stream, std::move(fd));
}

void RankOutput::add_message(wire::LibraryMessage message) {
  const OwnFiles::Key key{message.rank, streams_.merged ? wire::Stream::kOutput : message.stream};
  own_files_.add_message(key, std::move(message));
}

void RankOutput::read_again(OwnFiles::Key key) {
  for (Source& source : sources_) {
    if (OwnFiles::Key(source.rank, source.stream) != key || !source.watch.is_open()) continue;
    source.watch.want_read(true);
    read(source);
  }
}

void RankOutput::wait_for_credit(Source& source) {
  source.watch.want_read(false);
  if (!source.is_waiting) waiting_.push_back(&source);
  source.is_waiting = true;
}

void RankOutput::read(Source& source) {
  if (!source.watch.is_open()) return;
  const OwnFiles::Key key{source.rank, source.stream};
  if (own_files_.way(key) == OwnFiles::Way::kUndecided) return source.watch.want_read(false);
  if (own_files_.way(key) == OwnFiles::Way::kOwnFile) return own_files_.add_pipe(key, source.watch.release());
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
  source.sent += got.size;
  const bool has_own_file =
      source.stream == wire::Stream::kOutput ? streams_.output_has_own_file : streams_.errors_have_own_file;
  if (has_own_file && got.size > 0 && source.sent >= kBytesOfLoudStream) own_files_.ask(key);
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
  own_files_.finish();
  if (!own_files_.are_all_closed()) return;
  drained_ = true;
  job_.all_drained();
}

void RankOutput::drain() {
  own_files_.stop_asking();
  draining_ = true;
  for (Source& source : sources_) {
    if (source.watch.is_open()) wait_for_credit(source);
  }
  resume();
}

}  // namespace rankrun::ranks
