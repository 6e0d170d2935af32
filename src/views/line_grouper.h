// --fold: a line that several ranks print is shown once, with their set. Each rank's lines keep their order.
//
// The front end calls add() with each piece of output, tick() while needs_ticks(), and finish() at the end.
// Lines are collected until output pauses, or for a second at most, or until they fill kMaxFolded. Then they
// all come out through the Write callback. A progress bar is not kept waiting: it comes out at the next tick.
// There is no clock here: time is counted in ticks.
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
  // `line` ends with a newline, or with a carriage return if it is one state of a progress bar.
  using Write = std::function<void(const IdSet& ranks, std::string_view line)>;

  explicit LineGrouper(Write write) : write_(std::move(write)) {}

  // No bytes means that the source has ended.
  void add(Source source, std::string_view bytes);
  // Every kMergerTick while needs_ticks().
  void tick();
  bool needs_ticks() const;
  // Writes everything that is left, ending any unfinished line.
  void finish();

 private:
  // One text's nth appearance, on each rank that has printed it so often. It is written as one line.
  struct Line {
    const std::string* text = nullptr;
    size_t holders = 0;  // the ranks that have printed it, and for which it is still to be written
  };
  struct Text {
    std::vector<size_t> lines;  // its appearances, as positions in `lines_`
    std::unordered_map<Rank, size_t> times_printed;
  };
  // The start of a line whose newline has not come.
  struct Unfinished {
    std::string text;
    int64_t since = 0;
    bool is_bar = false;        // it follows a carriage return
    bool is_at_return = false;  // one follows it, and a newline may yet follow that
    size_t shown = 0;           // how much of it has been written as a bar
  };

  void add_line(Rank rank, std::string line);
  void end_line(Source source);
  void show_bar(Rank rank, Unfinished& line);
  void flush();

  Write write_;
  std::map<Source, Unfinished> unfinished_;
  size_t unfinished_bytes_ = 0;
  std::unordered_map<std::string, Text> texts_;
  std::vector<Line> lines_;
  std::map<Rank, std::deque<size_t>> queues_;  // each rank's lines in order, as positions in `lines_`
  size_t bytes_ = 0;                           // about what the three above take
  int64_t now_ = 0;                            // in ticks
  int64_t first_line_at_ = 0;
  int64_t last_line_at_ = 0;
  bool has_bar_ = false;  // among the lines
};

}  // namespace rankrun::views
