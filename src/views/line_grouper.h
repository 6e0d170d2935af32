// --fold: a line that several ranks print is shown once, with their set. Each rank's lines keep their order.
//
// Lines are collected until output pauses, or for a second at most, or until they fill a fixed space.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "views/line_merger.h"

namespace rankrun::views {

inline constexpr size_t kMaxFolded = size_t{8} << 20;

class LineGrouper {
 public:
  // `line` ends with a newline.
  using Write = std::function<void(const IdSet& ranks, std::string_view line)>;

  explicit LineGrouper(Write write) : write_(std::move(write)) {}

  // No bytes means that the source has ended.
  void add(Source source, std::string_view bytes);
  // Every kMergerTick while needs_ticks().
  void tick();
  bool needs_ticks() const { return !queues_.empty() || !unfinished_.empty(); }
  void finish();

 private:
  // One text's nth appearance, on each rank that has printed it so often.
  struct Line {
    const std::string* text = nullptr;
    size_t holders = 0;
  };
  struct Text {
    std::vector<size_t> lines;
    std::unordered_map<Rank, size_t> times_printed;
  };
  struct Unfinished {
    std::string text;
    int64_t since = 0;
  };

  void add_line(Rank rank, std::string line);
  void end_line(Source source);
  void flush();

  Write write_;
  std::map<Source, Unfinished> unfinished_;
  size_t unfinished_bytes_ = 0;
  std::unordered_map<std::string, Text> texts_;
  std::vector<Line> lines_;
  std::map<Rank, std::deque<size_t>> queues_;
  size_t bytes_ = 0;
  int64_t now_ = 0;  // in ticks
  int64_t first_line_at_ = 0;
  int64_t last_line_at_ = 0;
};

}  // namespace rankrun::views
