#include "frontend/file_sender.h"

#include <fcntl.h>

#include <algorithm>

#include "base/format.h"
#include "os/fd.h"

namespace rankrun::frontend {

// Reads the items of one round as one run of bytes.
class FileSender::RoundReader {
 public:
  RoundReader(Shared<wire::CopyList> list, const IdSet& items) : list_(std::move(list)) {
    for (const uint32_t number : items.ids()) {
      if (list_->items[number].size > 0) items_.push_back(number);
    }
  }

  bool is_done() const { return next_ == items_.size(); }

  Result<std::vector<wire::CopyPiece>> read_pieces(uint64_t most) {
    std::vector<wire::CopyPiece> pieces;
    while (pieces.size() < most && !is_done()) {
      std::string bytes(wire::kCopyPieceSize, '\0');
      size_t filled = 0;
      while (filled < bytes.size() && !is_done()) {
        RANKRUN_ASSIGN(const size_t size, read_into(std::span(bytes).subspan(filled)));
        filled += size;
      }
      bytes.resize(filled);
      pieces.push_back({Shared(std::move(bytes))});
    }
    return pieces;
  }

 private:
  Result<size_t> read_into(std::span<char> room) {
    const wire::CopyItem& item = list_->items[items_[next_]];
    if (!file_) {
      RANKRUN_ASSIGN(file_, os::open_file(item.source, O_RDONLY));
      left_ = item.size;
    }
    const os::Transfer got = os::read_some(file_.get(), room.first(std::min<uint64_t>(room.size(), left_)));
    if (got.error != 0) return os::system_failure("read " + in_quotes(item.source), got.error);
    left_ -= got.size;
    if (left_ > 0 && !got.is_closed()) return got.size;
    RANKRUN_TRY(check_unchanged(file_.get(), item));
    if (left_ > 0)
      return fail(format("cannot copy {}: it is shorter than its size says", in_quotes(item.source)));
    file_.close();
    ++next_;
    return got.size;
  }

  Shared<wire::CopyList> list_;
  std::vector<uint32_t> items_;
  size_t next_ = 0;
  os::Fd file_;
  uint64_t left_ = 0;
};

void FileSender::note(const wire::Envelope& envelope) {
  const wire::JobKey key = envelope.job;
  const auto* prepare = std::get_if<wire::Prepare>(&envelope.message);
  if (prepare != nullptr && prepare->spec->copies.is_wanted()) begin(key, prepare->spec);
  const auto found = copies_.find(key);
  if (found == copies_.end()) return;
  Copy& copy = found->second;
  if (const auto* taken = std::get_if<wire::CopyTaken>(&envelope.message)) {
    copy.taken = *taken;
    loop_.defer([this, key] { proceed(key); });
  } else if (std::holds_alternative<wire::Release>(envelope.message)) {
    copy.is_over = true;
    copy.worker.abandon();
    copy.round.reset();
    copy.list = {};
  }
}

void FileSender::begin(wire::JobKey key, const Shared<plan::JobSpec>& spec) {
  Copy& copy = copies_.try_emplace(key, loop_).first->second;
  copy.is_only_offered = spec->only_inspect;
  copy.worker.run([this, key, spec, earlier = programs_](FileProgress&) -> os::Task {
    return [this, key, list = list_copies(*spec, earlier)]() mutable {
      if (list) return offer(key, std::move(*list));
      end(key, {true, list.error()});
    };
  });
}

void FileSender::offer(wire::JobKey key, wire::CopyList list) {
  for (const std::optional<uint32_t>& program : list.programs) {
    if (program) programs_.emplace(base_name(list.items[*program].name), list.items[*program].source);
  }
  Copy& copy = copies_.at(key);
  copy.list = Shared(std::move(list));
  send_step(key, wire::CopyOffer{copy.list});
}

void FileSender::proceed(wire::JobKey key) {
  Copy& copy = copies_.at(key);
  if (copy.is_over || copy.is_reading) return;
  if (copy.taken.has_failed) return end(key, {true});
  if (!copy.round && copy.taken.steps == copy.steps) {
    const IdSet wanted =
        copy.taken.wanted.common(IdSet::between(0, static_cast<uint32_t>(copy.list->items.size())));
    if (wanted.empty() || copy.is_only_offered) return end(key, {});
    copy.round = std::make_shared<RoundReader>(copy.list, wanted);
    send_step(key, wire::CopyRound{wanted});
  }
  if (copy.round) read_more(key, copy);
}

void FileSender::read_more(wire::JobKey key, Copy& copy) {
  const uint64_t room = copy.taken.steps + wire::kCopyWindow - copy.steps;
  if (room < wire::kStepsPerCopyReport) return;
  copy.is_reading = true;
  copy.worker.run([this, key, &copy, round = copy.round](FileProgress&) -> os::Task {
    return [this, key, &copy, pieces = round->read_pieces(wire::kStepsPerCopyReport)] {
      copy.is_reading = false;
      if (!pieces) return end(key, {true, pieces.error()});
      for (const wire::CopyPiece& piece : *pieces) send_step(key, piece);
      if (copy.round->is_done()) copy.round.reset();
      proceed(key);
    };
  });
}

void FileSender::send_step(wire::JobKey key, wire::Message message) {
  ++copies_.at(key).steps;
  send_({key, std::move(message)});
}

void FileSender::end(wire::JobKey key, wire::CopyEnd order) {
  copies_.at(key).is_over = true;
  if (order.problem) order.problem = located("its files did not come from the launch host", *order.problem);
  send_({key, std::move(order)});
}

}  // namespace rankrun::frontend
