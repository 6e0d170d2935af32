#include "views/last_words.h"

#include <algorithm>
#include <array>
#include <csignal>

#include "base/format.h"
#include "job/isolation_advice.h"

namespace rankrun::views {
namespace {

constexpr size_t kLongestTail = 4096;
constexpr size_t kShortestTail = 256;
constexpr size_t kMaxTails = size_t{64} << 20;
constexpr size_t kLinesRepeated = 10;
constexpr uint64_t kLinesThatBury = 5;

// PyTorch starts each line of a traceback with "[rank3]: ".
std::string_view without_rank_prefix(std::string_view line) {
  const size_t end = line.find("]: ");
  return line.starts_with("[rank") && end != std::string_view::npos ? line.substr(end + 3) : line;
}

// The line that follows the last frame of a Python traceback, if that is near the end.
std::optional<std::string_view> exception_in(const std::vector<std::string_view>& lines) {
  std::optional<size_t> found;
  bool is_in_frames = false;
  for (size_t i = 0; i < lines.size(); ++i) {
    const std::string_view line = without_rank_prefix(lines[i]);
    if (is_in_frames && !line.starts_with(' ')) found = i;
    is_in_frames = line.starts_with("  File \"") || (is_in_frames && line.starts_with(' '));
  }
  if (!found || lines.size() - *found > kLinesRepeated) return std::nullopt;
  return without_rank_prefix(lines[*found]);
}

bool tells_of_lost_peer(std::string_view text) {
  constexpr auto kSigns = std::to_array<std::string_view>(
      {"*connection reset*", "*connection closed*", "*connection refused*", "*broken pipe*",
       "*distnetworkerror*", "*distbackenderror*", "*diststoreerror*", "*gloo/transport*", "*nccl error*",
       "*ncclremoteerror*"});
  return matches_any(kSigns, lowercase(text));
}

void add_advice(job::Cause& cause, std::string_view text) {
  if (!cause.advice.empty()) cause.advice += '\n';
  cause.advice += text;
}

}  // namespace

LastWords::LastWords(const plan::JobSpec& spec)
    : is_merged_(spec.streams.merged),
      tail_size_(std::clamp(kMaxTails / std::max(spec.layout.size(), 1U), kShortestTail, kLongestTail)) {}

void LastWords::note_prompt(Rank rank, std::string_view bytes) {
  constexpr auto kEndings = std::to_array<std::string_view>({": ", "? ", "> ", "] "});
  if (std::ranges::any_of(kEndings, [&](std::string_view ending) { return bytes.ends_with(ending); })) {
    at_prompt_.add(rank);
  } else if (!at_prompt_.empty()) {
    at_prompt_.remove(rank);
  }
  if (bytes.size() <= kLongestTail && bytes.find("(Pdb) ") != std::string_view::npos) in_debugger_.add(rank);
}

void LastWords::add(const wire::Output& output) {
  const std::string_view bytes = output.bytes;
  if (bytes.empty()) return;
  if (output.stream == wire::Stream::kOutput) note_prompt(output.rank, bytes);
  if (output.stream == wire::Stream::kOutput && !is_merged_) return;

  // Only the end of a piece is looked at, so a loud job pays next to nothing.
  const std::string_view end = bytes.substr(bytes.size() - std::min(bytes.size(), tail_size_));
  line_count_ += end.size() < bytes.size() ? kLinesThatBury : std::ranges::count(end, '\n');
  Tail& tail = tails_[output.rank];
  const size_t excess = std::max(tail.text.size() + end.size(), tail_size_) - tail_size_;
  tail.is_cut |= excess > 0 || end.size() < bytes.size();
  tail.text.erase(0, excess).append(end);
  tail.last_line = line_count_;
}

std::vector<std::string_view> LastWords::lines_of(Rank rank) const {
  const auto tail = tails_.find(rank);
  if (tail == tails_.end()) return {};
  std::vector<std::string_view> lines = split(tail->second.text, '\n');
  for (std::string_view& line : lines) {
    if (line.ends_with('\r')) line.remove_suffix(1);
    line.remove_prefix(line.rfind('\r') + 1);  // what a terminal would show of a progress bar
  }
  std::erase(lines, "");
  if (tail->second.is_cut && lines.size() > 1) lines.erase(lines.begin());
  return lines;
}

bool LastWords::Raised::comes_before(const Raised& other) const {
  if (is_lost_connection != other.is_lost_connection) return other.is_lost_connection;
  return written_at_ms && other.written_at_ms ? written_at_ms < other.written_at_ms : line < other.line;
}

std::optional<LastWords::Raised> LastWords::raised_by(Rank rank) const {
  const auto tail = tails_.find(rank);
  const uint64_t line = tail == tails_.end() ? line_count_ : tail->second.last_line;
  if (const auto file = error_files_.find(rank); file != error_files_.end()) {
    const std::string& text = file->second.text;
    return Raised{text.substr(0, text.find('\n')), tells_of_lost_peer(text), file->second.written_at_ms,
                  line};
  }
  const std::optional<std::string_view> text = exception_in(lines_of(rank));
  if (!text) return std::nullopt;
  return Raised{std::string(*text), tells_of_lost_peer(*text), std::nullopt, line};
}

void LastWords::blame_first_exception(job::Cause& cause, const plan::JobSpec& spec,
                                      const job::HostNames& names) const {
  const Rank failed = *cause.rank;
  const std::optional<Raised> own = raised_by(failed);
  // The C++ threads of a backend abort over a lost connection, with no traceback.
  const bool has_lost_peer =
      own ? own->is_lost_connection
          : cause.status == kStatusSignalBase + SIGABRT && tells_of_lost_peer(join(lines_of(failed), "\n"));
  if (!own && !has_lost_peer) return;

  Rank first = failed;
  Raised earliest = own.value_or(Raised{.is_lost_connection = true});
  for (Rank rank = 0; rank < spec.layout.size(); ++rank) {
    const std::optional<Raised> raised = raised_by(rank);
    if (!raised || !raised->comes_before(earliest)) continue;
    // A traceback on stderr may be of an exception that was handled, so it counts only against a lost
    // connection.
    if (!raised->written_at_ms && (!has_lost_peer || raised->is_lost_connection)) continue;
    first = rank;
    earliest = *raised;
  }
  if (earliest.text.empty()) return;
  cause.exception = printable(earliest.text, 300);
  if (first == failed) {
    cause.message += ", after raising " + cause.exception;
    return;
  }
  constexpr int kStatusOfException = 1;
  const HostId host = spec.layout.host_of(first);
  cause = {{format("rank {} on {} raised {}", first, names[host], cause.exception),
            "Other ranks failed of that before it had exited.", kStatusOfException},
           job::Cause::Kind::kExit,
           first,
           host,
           cause.exception};
}

bool LastWords::has_read_end_of_input(Rank rank) const {
  constexpr auto kSigns = std::to_array<std::string_view>({"*EOFError: EOF when reading a line*", "*BdbQuit*",
                                                           "*(unit = 5, file = 'stdin')*End of file*",
                                                           "*end-of-file during read, unit -4*"});
  return at_prompt_.contains(rank) || in_debugger_.contains(rank) ||
         matches_any(kSigns, join(lines_of(rank), "\n"));
}

void LastWords::explain(job::Cause& cause, const plan::JobSpec& spec, const job::HostNames& names) const {
  using enum job::Cause::Kind;
  if (spec.binding.torch_variables && (cause.kind == kExit || cause.kind == kSignal))
    blame_first_exception(cause, spec, names);
  const Rank rank = *cause.rank;

  std::vector<std::string_view> lines = lines_of(rank);
  if (lines.size() > kLinesRepeated) lines.erase(lines.begin(), lines.end() - kLinesRepeated);
  for (const std::string_view line : lines) cause.last_lines += printable(line, 300) + "\n";
  if (!lines.empty() && line_count_ - tails_.at(rank).last_line >= kLinesThatBury) {
    add_advice(cause, is_merged_ ? "The last that it wrote:" : "The last that it wrote on stderr:");
    for (const std::string_view line : lines) cause.advice += "\n| " + printable(line, 300);
  }

  const std::string container = job::container_advice(
      cause.isolation, spec.programs.at(spec.program_of(rank)).arguments, join(lines_of(rank), "\n"));
  if (!container.empty()) add_advice(cause, container);

  const bool may_have_read = cause.kind != kSignal && !spec.is_step() && spec.parent_id.empty();
  if (may_have_read && spec.layout.size() > 1 && !spec.streams.input_ranks.contains(rank) &&
      has_read_end_of_input(rank)) {
    add_advice(
        cause,
        format("It seems to have read the end of its input at a prompt. To type to it, use --stdin {}.",
               rank));
  }
}

}  // namespace rankrun::views
