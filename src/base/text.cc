#include "base/text.h"

#include <algorithm>
#include <cstdint>
#include <numeric>

namespace rankrun {
namespace {

constexpr std::string_view kWhiteSpace = " \t\r\n\v\f";
constexpr std::string_view kHexDigits = "0123456789abcdef";

// Moves `position` back to the first byte of the UTF-8 character that it lies in.
size_t start_of_character(std::string_view text, size_t position) {
  constexpr int kMaxContinuationBytes = 3;
  for (int i = 0; i < kMaxContinuationBytes && position > 0 && position < text.size(); ++i) {
    const bool is_continuation = (text[position] & 0xc0) == 0x80;
    if (!is_continuation) break;
    --position;
  }
  return position;
}

// Edits needed to turn one word into the other, counting a swap of neighbours as one.
size_t edit_distance(std::string_view a, std::string_view b) {
  // cost[i][j] is the distance between the first i letters of `a` and the first j of `b`.
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  std::iota(cost[0].begin(), cost[0].end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    cost[i][0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t by_deleting = cost[i - 1][j] + 1;
      const size_t by_inserting = cost[i][j - 1] + 1;
      const size_t by_replacing = cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1);
      cost[i][j] = std::min({by_deleting, by_inserting, by_replacing});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

}  // namespace

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

std::vector<std::string_view> words(std::string_view text) {
  std::vector<std::string_view> found;
  size_t start = text.find_first_not_of(kWhiteSpace);
  while (start != std::string_view::npos) {
    const size_t end = text.find_first_of(kWhiteSpace, start);
    found.push_back(text.substr(start, end - start));
    start = text.find_first_not_of(kWhiteSpace, end);
  }
  return found;
}

std::string_view trim(std::string_view text) {
  const size_t start = text.find_first_not_of(kWhiteSpace);
  if (start == std::string_view::npos) return {};
  return text.substr(start, text.find_last_not_of(kWhiteSpace) - start + 1);
}

std::string lowercase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

Result<std::vector<std::string_view>> text_lines(std::string_view contents) {
  if (contents.starts_with("\xFF\xFE") || contents.starts_with("\xFE\xFF")) {
    return fail("the file is in UTF-16", "Save it as UTF-8.");
  }
  if (contents.find('\0') != std::string_view::npos) {
    return fail("the file holds NUL bytes, so it is binary or in UTF-16", "Save it as UTF-8 text.");
  }
  if (contents.starts_with("\xEF\xBB\xBF")) contents.remove_prefix(3);
  std::vector<std::string_view> lines;
  while (!contents.empty()) {
    if (lines.size() == kMaxLines) return fail(format("the file has more than {} lines", kMaxLines));
    const auto end = std::ranges::find_if(contents, [](char c) { return c == '\r' || c == '\n'; });
    lines.emplace_back(contents.begin(), end);
    if (lines.back().size() > kMaxLineSize)
      return fail(format("line {} is longer than the limit of {}", lines.size(), size_text(kMaxLineSize)));
    contents.remove_prefix(lines.back().size());
    contents.remove_prefix(contents.starts_with("\r\n") ? 2 : std::min<size_t>(1, contents.size()));
  }
  return lines;
}

std::optional<NumberRange> parse_range(std::string_view text, char separator) {
  const auto bounds = split(text, separator);
  const std::string_view low_digits = trim(bounds.front());
  const auto low = parse_integer<uint64_t>(low_digits);
  const auto high = parse_integer<uint64_t>(trim(bounds.back()));
  if (bounds.size() > 2 || !low || !high) return std::nullopt;
  return NumberRange{*low, *high, low_digits.size()};
}

std::optional<Duration> parse_seconds(std::string_view text) {
  const size_t point = std::min(text.find('.'), text.size());
  const std::string_view fraction = text.substr(std::min(point + 1, text.size()));
  const auto whole = point == 0 && !fraction.empty() ? 0 : parse_integer<uint32_t>(text.substr(0, point));
  if (!whole || fraction.find_first_not_of("0123456789") != std::string_view::npos) return std::nullopt;
  std::string thousandths(fraction);
  thousandths.resize(3, '0');
  const bool round_up = fraction.find_first_not_of('0', 3) != std::string_view::npos;
  return Duration(int64_t{*whole} * 1000 + *parse_integer<int>(thousandths) + (round_up ? 1 : 0));
}

std::string seconds_text(Duration duration) {
  std::string text = format("{}.{:03}", duration.count() / 1000, duration.count() % 1000);
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text + " s";
}

std::string size_text(size_t bytes) {
  if (bytes % (1U << 20) == 0) return format("{} MiB", bytes >> 20);
  return bytes % (1U << 10) == 0 ? format("{} KiB", bytes >> 10) : counted(bytes, "byte");
}

std::string counted(size_t count, std::string_view noun) {
  return format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string printable(std::string_view text, size_t limit) {
  limit = start_of_character(text, limit);
  std::string shown;
  for (const char c : text.substr(0, limit)) {
    if (c == '\n') {
      shown += "\\n";
    } else if (c == '\r') {
      shown += "\\r";
    } else if (c == '\t') {
      shown += "\\t";
    } else if (static_cast<unsigned char>(c) < ' ' || c == '\x7f') {
      shown += "\\x" + to_hex({&c, 1});
    } else {
      shown += c;
    }
  }
  return text.size() > limit ? shown + "..." : shown;
}

std::string in_quotes(std::string_view text) { return "'" + printable(text) + "'"; }

std::string to_hex(std::string_view bytes) {
  std::string hex;
  for (const char c : bytes) {
    hex += kHexDigits[static_cast<unsigned char>(c) / 16];
    hex += kHexDigits[static_cast<unsigned char>(c) % 16];
  }
  return hex;
}

std::optional<std::string> from_hex(std::string_view hex) {
  if (hex.size() % 2 != 0 || hex.find_first_not_of(kHexDigits) != std::string_view::npos) return std::nullopt;
  std::string bytes;
  for (size_t i = 0; i < hex.size(); i += 2) {
    bytes += static_cast<char>(kHexDigits.find(hex[i]) * 16 + kHexDigits.find(hex[i + 1]));
  }
  return bytes;
}

std::optional<std::string_view> nearest(std::string_view word,
                                        const std::vector<std::string_view>& candidates) {
  constexpr size_t kLongestWord = 64;
  if (word.size() > kLongestWord) return std::nullopt;
  std::optional<std::string_view> best;
  size_t best_distance = word.size() / 3 + 2;
  for (const std::string_view candidate : candidates) {
    const bool abbreviates = word.size() >= 3 &&
                             (candidate.starts_with(word) || word.starts_with(candidate)) &&
                             candidate.size() >= 3;
    // The difference in length is a cheap lower bound of the distance.
    const size_t least = std::max(word.size(), candidate.size()) - std::min(word.size(), candidate.size());
    if (least >= best_distance && !abbreviates) continue;
    const size_t distance = std::min(edit_distance(word, candidate), abbreviates ? 2 : kLongestWord);
    if (distance < best_distance && distance < word.size()) {
      best = candidate;
      best_distance = distance;
    }
  }
  return best;
}

bool matches(std::string_view pattern, std::string_view text) {
  const size_t first_star = pattern.find('*');
  if (first_star == std::string_view::npos) return pattern == text;
  if (!text.starts_with(pattern.substr(0, first_star))) return false;
  text.remove_prefix(first_star);
  const auto pieces = split(pattern.substr(first_star + 1), '*');
  for (size_t i = 0; i + 1 < pieces.size(); ++i) {
    const size_t found = text.find(pieces[i]);
    if (found == std::string_view::npos) return false;
    text.remove_prefix(found + pieces[i].size());
  }
  return text.ends_with(pieces.back());
}

}  // namespace rankrun
