#include "views/line_grouper.h"

#include <algorithm>
#include <set>

namespace rankrun::views {
namespace {

constexpr int64_t kPauseTicks = Duration(300) / kMergerTick;
constexpr int64_t kLongestDelayTicks = Duration(1000) / kMergerTick;
constexpr int64_t kUnfinishedLineTicks = Duration(3000) / kMergerTick;
constexpr size_t kTextOverhead = 256;
constexpr size_t kPrintOverhead = 48;

}  // namespace

void LineGrouper::add(Source source, std::string_view bytes) {
  if (bytes.empty()) end_line(source);
  while (!bytes.empty()) {
    const auto is_break = [](char c) { return c == '\n' || c == '\r'; };
    const auto end = static_cast<size_t>(std::ranges::find_if(bytes, is_break) - bytes.begin());
    std::string_view piece = bytes.substr(0, end + 1);
    bytes.remove_prefix(piece.size());
    Unfinished& line = unfinished_.try_emplace(source, Unfinished{.since = now_}).first->second;
    if (line.is_at_return && piece == "\n") {
      piece = "\r\n";
    } else if (line.is_at_return) {
      show_bar(source.rank, line);
      unfinished_bytes_ -= line.text.size();
      line = {.since = now_, .is_bar = true};
    }
    line.is_at_return = piece.ends_with('\r');
    if (line.is_at_return) piece.remove_suffix(1);
    line.text += piece;
    unfinished_bytes_ += piece.size();
    if (piece.ends_with('\n') || line.text.size() > kMaxWholeLine || unfinished_bytes_ > kMaxUnfinished)
      end_line(source);
  }
}

void LineGrouper::show_bar(Rank rank, Unfinished& line) {
  if (line.shown == line.text.size()) return;
  line.shown = line.text.size();
  has_bar_ = true;
  add_line(rank, line.text + '\r');
}

void LineGrouper::end_line(Source source) {
  auto entry = unfinished_.extract(source);
  if (!entry) return;
  std::string& text = entry.mapped().text;
  unfinished_bytes_ -= text.size();
  if (text.empty()) return;
  if (!text.ends_with('\n')) text += '\n';
  add_line(source.rank, std::move(text));
}

void LineGrouper::add_line(Rank rank, std::string line) {
  if (queues_.empty()) first_line_at_ = now_;
  last_line_at_ = now_;
  const auto [entry, is_new] = texts_.try_emplace(std::move(line));
  Text& text = entry->second;
  const size_t nth = text.times_printed[rank]++;
  if (nth == text.lines.size()) {
    text.lines.push_back(lines_.size());
    lines_.push_back({&entry->first});
  }
  ++lines_[text.lines[nth]].holders;
  queues_[rank].push_back(text.lines[nth]);
  bytes_ += kPrintOverhead + (is_new ? entry->first.size() + kTextOverhead : 0);
  if (bytes_ > kMaxFolded) flush();
}

// A line is ready when it is next for every rank that holds it. Where ranks printed lines in opposite orders
// none is, and the oldest goes out for those ranks that have reached it.
void LineGrouper::flush() {
  std::map<size_t, std::vector<Rank>> next_for;  // by line, the ranks for which it is next
  std::set<size_t> ready;
  const auto advance = [&](Rank rank) {
    std::deque<size_t>& queue = queues_[rank];
    if (queue.empty()) return;
    std::vector<Rank>& ranks = next_for[queue.front()];
    ranks.push_back(rank);
    if (ranks.size() == lines_[queue.front()].holders) ready.insert(queue.front());
    queue.pop_front();
  };
  for (const auto& [rank, queue] : queues_) advance(rank);
  while (!next_for.empty()) {
    const size_t line = ready.empty() ? next_for.begin()->first : *ready.begin();
    ready.erase(line);
    const std::vector<Rank> ranks = std::move(next_for.extract(line).mapped());
    lines_[line].holders -= ranks.size();
    IdSet set;
    for (const Rank rank : ranks) set.add(rank);
    write_(set, *lines_[line].text);
    for (const Rank rank : ranks) advance(rank);
  }
  queues_.clear();
  lines_.clear();
  texts_.clear();
  bytes_ = 0;
  has_bar_ = false;
}

bool LineGrouper::needs_ticks() const {
  const auto is_waiting = [](const auto& entry) {
    const Unfinished& line = entry.second;
    return (!line.is_bar && !line.is_at_return) || line.shown < line.text.size();
  };
  return !queues_.empty() || std::ranges::any_of(unfinished_, is_waiting);
}

void LineGrouper::tick() {
  ++now_;
  std::vector<Source> overdue;
  for (auto& [source, line] : unfinished_) {
    if (line.is_bar || line.is_at_return) {
      show_bar(source.rank, line);
    } else if (now_ - line.since >= kUnfinishedLineTicks) {
      overdue.push_back(source);
    }
  }
  for (const Source source : overdue) end_line(source);
  if (has_bar_ || now_ - last_line_at_ >= kPauseTicks || now_ - first_line_at_ >= kLongestDelayTicks) flush();
}

void LineGrouper::finish() {
  while (!unfinished_.empty()) end_line(unfinished_.begin()->first);
  flush();
}

}  // namespace rankrun::views
