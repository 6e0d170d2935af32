// Merges many ranks' output into one stream, so that their lines never mix (docs/input-output.md).
//
// The front end calls add() with each piece of output, tick() while needs_ticks(), and finish() at the end.
// The merged text comes out through the Write callback, during those calls. There is no clock here: time is
// counted in ticks.
//
// Whole lines pass at once. The end of a piece that lacks a newline is kept back as "unfinished". If nothing
// follows soon it is taken for a prompt or a progress bar, and is shown. Its line is then "open", and other
// ranks' lines are "held" until it ends, or has been open for Options::patience.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "base/text.h"
#include "wire/messages.h"

namespace rankrun::views {

inline constexpr size_t kMaxWholeLine = size_t{1} << 20;
inline constexpr size_t kMaxHeld = size_t{16} << 20;
inline constexpr size_t kMaxUnfinished = size_t{256} << 20;  // over all ranks
inline constexpr Duration kMergerTick{50};

// One stream of one rank.
struct Source {
  Rank rank = 0;
  wire::Stream stream = wire::Stream::kOutput;

  auto operator<=>(const Source&) const = default;
};

class LineMerger {
 public:
  struct Options {
    bool sole_source = false;  // nothing can mix, so nothing is kept back
    Duration patience = std::chrono::seconds(3);
    std::function<std::string(Source)> label;  // for the start of each line; may be empty
    bool labels_after_return = false;          // where a progress bar would overwrite the label
  };
  using Write = std::function<void(std::string)>;

  LineMerger(Options options, Write write) : options_(std::move(options)), write_(std::move(write)) {}

  void set_sole_source(bool is_sole) { options_.sole_source = is_sole; }
  // No bytes means that the source has ended.
  void add(Source source, std::string bytes);
  // A whole line of rankrun's own, which waits for nothing.
  void interject(std::string line);
  // Ends a line that is open, so that nothing can be taken for the rest of it.
  void break_line();
  // Every kMergerTick while needs_ticks(), but not while the reader is behind: ranks that are kept from
  // writing are not being slow.
  void tick();
  bool needs_ticks() const;
  // Writes everything that is unfinished or held.
  void finish();

 private:
  // Text that is ready to be written, as soon as no other source's line is open.
  struct Piece {
    Source source;
    std::string text;
    bool overlong = false;  // part of a line beyond the limit, which is taken for binary data
    bool last = false;      // its source has ended
  };
  struct Unfinished {
    std::string text;
    bool overlong = false;
    size_t run = 0;  // bytes since a piece last ended with a newline
    int64_t since = 0;

    bool is_cut_by_buffering() const;
  };
  struct OpenLine {
    Source source;
    bool overlong = false;
    bool ended = false;  // its source has, so nothing need wait for it
    int64_t since = 0;
    bool is_at_return = false;  // its text so far ends with a carriage return
  };

  bool must_hold(Source source) const { return open_ && !open_->ended && open_->source != source; }
  bool is_out_of_patience(int64_t since) const { return (now_ - since) * kMergerTick >= options_.patience; }
  // Empties `unfinished` into a piece.
  Piece take(Source source, Unfinished& unfinished);
  void keep_back(Source source, std::string_view tail, size_t piece_size);
  void end_source(Source source);
  void hold(Piece piece);
  // Writes the piece, or holds it if another source's line is open.
  void offer(Piece piece);
  // Writes all that is held and then the piece, breaking any open line.
  void force(Piece piece);
  // Writes held pieces in order, up to the first that must still wait; or all, if `regardless`.
  void release_held(bool regardless);
  // Writes the piece now, with its labels, after a newline if another source's line is open.
  void emit(Piece piece);

  Options options_;
  Write write_;
  std::map<Source, Unfinished> unfinished_;
  size_t unfinished_bytes_ = 0;
  std::optional<OpenLine> open_;
  std::deque<Piece> held_;
  size_t held_bytes_ = 0;
  int64_t now_ = 0;     // in ticks
  bool quiet_ = false;  // nothing has been added since the last tick
};

}  // namespace rankrun::views
