#include "views/line_merger.h"

#include <algorithm>
#include <cstring>
#include <vector>

namespace rankrun::views {
namespace {

// The length of the whole lines at the start of `bytes`.
size_t whole_lines_size(const std::string& bytes) {
  const void* newline = memrchr(bytes.data(), '\n', bytes.size());
  return newline == nullptr ? 0 : static_cast<size_t>(static_cast<const char*>(newline) - bytes.data()) + 1;
}

// A carriage return that no newline follows begins the line anew, if `at_returns`.
std::string with_labels(std::string_view text, const std::string& label, bool continues_line,
                        bool at_returns) {
  std::string labelled;
  labelled.reserve(text.size() + text.size() / 8);
  while (!text.empty()) {
    std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    text.remove_prefix(line.size());
    if (!continues_line) labelled += label;
    continues_line = false;
    for (size_t at = at_returns ? line.find('\r') : line.size(); at < line.size() - 1; at = line.find('\r')) {
      labelled += line.substr(0, at + 1);
      line.remove_prefix(at + 1);
      if (line.front() != '\n' && line.front() != '\r') labelled += label;
    }
    labelled += line;
  }
  return labelled;
}

}  // namespace

// stdio writes to a pipe in blocks of 4 KiB that end anywhere. The rest of such a line may be minutes away,
// and showing its start would only get it split.
bool LineMerger::Unfinished::is_cut_by_buffering() const {
  constexpr size_t kStdioBlock = 4096;
  return run % kStdioBlock == 0 && text.size() < run && !overlong && text.find('\0') == std::string::npos;
}

void LineMerger::add(Source source, std::string bytes) {
  quiet_ = false;
  if (bytes.empty()) {
    end_source(source);
    return;
  }
  const size_t piece_size = bytes.size();
  const size_t whole = whole_lines_size(bytes);
  if (options_.sole_source || (whole == 0 && open_ && open_->source == source)) {
    emit({source, std::move(bytes), open_ && open_->overlong});
    return;
  }
  const std::string tail = bytes.substr(whole);
  if (whole > 0) {
    if (const auto start = unfinished_.find(source); start != unfinished_.end()) {
      Piece piece = take(source, start->second);
      start->second.overlong = false;
      if (tail.empty()) unfinished_.erase(start);
      // Two pieces, to save copying the larger; they are written or held together.
      if (!piece.text.empty()) hold(std::move(piece));
    }
    bytes.resize(whole);
    offer({source, std::move(bytes)});
  }
  if (!tail.empty()) keep_back(source, tail, piece_size);
}

LineMerger::Piece LineMerger::take(Source source, Unfinished& unfinished) {
  unfinished_bytes_ -= unfinished.text.size();
  return {source, std::exchange(unfinished.text, {}), unfinished.overlong};
}

void LineMerger::keep_back(Source source, std::string_view tail, size_t piece_size) {
  Unfinished& unfinished = unfinished_[source];
  if (unfinished.text.empty()) unfinished.since = now_;
  unfinished.text += tail;
  unfinished.run += piece_size;
  unfinished_bytes_ += tail.size();
  unfinished.overlong |= unfinished.text.size() > kMaxWholeLine;
  if (unfinished.text.size() > kMaxWholeLine || unfinished_bytes_ > kMaxUnfinished)
    force(take(source, unfinished));
}

void LineMerger::end_source(Source source) {
  auto entry = unfinished_.extract(source);
  if (entry && !entry.mapped().text.empty()) {
    Piece piece = take(source, entry.mapped());
    piece.last = true;
    offer(std::move(piece));
  } else if (open_ && open_->source == source) {
    open_->ended = true;
    release_held(false);
  }
}

void LineMerger::hold(Piece piece) {
  held_bytes_ += piece.text.size();
  held_.push_back(std::move(piece));
}

void LineMerger::offer(Piece piece) {
  if (open_ && open_->source == piece.source) {
    emit(std::move(piece));
  } else {
    hold(std::move(piece));
  }
  release_held(held_bytes_ > kMaxHeld);
}

void LineMerger::force(Piece piece) {
  release_held(true);
  emit(std::move(piece));
}

void LineMerger::release_held(bool regardless) {
  while (!held_.empty() && (regardless || !must_hold(held_.front().source))) {
    held_bytes_ -= held_.front().text.size();
    emit(std::move(held_.front()));
    held_.pop_front();
  }
}

void LineMerger::emit(Piece piece) {
  const bool continues = open_ && open_->source == piece.source;
  const bool both_binary = open_ && open_->overlong && piece.overlong && !options_.label;
  if (open_ && !continues && !both_binary) write_("\n");
  const bool at_returns = options_.labels_after_return;
  const bool begins_anew = continues && at_returns && open_->is_at_return && !piece.text.starts_with('\n') &&
                           !piece.text.starts_with('\r');
  if (piece.text.ends_with('\n')) {
    open_.reset();
  } else {
    open_ = OpenLine{piece.source, piece.overlong, piece.last, continues ? open_->since : now_,
                     piece.text.ends_with('\r')};
  }
  write_(options_.label
             ? with_labels(piece.text, options_.label(piece.source), continues && !begins_anew, at_returns)
             : std::move(piece.text));
}

void LineMerger::break_line() {
  release_held(true);
  if (open_) write_("\n");
  open_.reset();
}

void LineMerger::interject(std::string line) {
  break_line();
  write_(std::move(line));
}

bool LineMerger::needs_ticks() const {
  return !held_.empty() || std::ranges::any_of(unfinished_, [](const auto& entry) {
    return !entry.second.text.empty() && !entry.second.is_cut_by_buffering();
  });
}

void LineMerger::tick() {
  ++now_;
  const bool was_quiet = std::exchange(quiet_, true);
  if (open_ && is_out_of_patience(open_->since)) release_held(true);
  for (auto& [source, unfinished] : unfinished_) {
    if (unfinished.text.empty() || unfinished.is_cut_by_buffering()) continue;
    if (is_out_of_patience(unfinished.since) || (was_quiet && !must_hold(source)))
      force(take(source, unfinished));
  }
}

void LineMerger::finish() {
  for (auto& [source, unfinished] : unfinished_) {
    if (!unfinished.text.empty()) force(take(source, unfinished));
  }
  release_held(true);
}

}  // namespace rankrun::views
