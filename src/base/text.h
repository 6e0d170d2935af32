// Small helpers for taking text apart, reading numbers and wording messages. They ignore the locale. A
// string_view that one returns points into its argument.
#pragma once

#include <charconv>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace rankrun {

using Duration = std::chrono::milliseconds;
using Instant = Duration;  // since some fixed moment, on a clock that never steps

// Keeps empty parts, so there is always at least one.
std::vector<std::string_view> split(std::string_view text, char separator);
// The runs of characters between white space.
std::vector<std::string_view> words(std::string_view text);
std::string_view trim(std::string_view text);
std::string lowercase(std::string_view text);
// What follows the last '/'.
std::string_view base_name(std::string_view path);

// Without these, a file of one-byte lines or words would take many times its size in memory.
inline constexpr size_t kMaxLines = 2'000'000;
inline constexpr size_t kMaxLineSize = size_t{4} << 20;

// The lines of a file as people save it: any line ending, with or without a byte-order mark.
Result<std::vector<std::string_view>> text_lines(std::string_view contents);

template <class Range>
std::string join(const Range& parts, std::string_view separator) {
  std::string joined;
  bool first = true;
  for (const auto& part : parts) {
    if (!first) joined += separator;
    first = false;
    joined += part;
  }
  return joined;
}

// The whole of `text` as a decimal number that fits T.
template <class T>
std::optional<T> parse_integer(std::string_view text) {
  T value{};
  const char* begin = std::to_address(text.begin());
  const auto [end, error] = std::from_chars(begin, begin + text.size(), value);
  if (error != std::errc{} || end != begin + text.size()) return std::nullopt;
  return value;
}

// A range as a user writes it, with both of its bounds included.
struct NumberRange {
  uint64_t low = 0;
  uint64_t high = 0;
  size_t width = 0;  // the digits of `low`, leading zeros included

  bool runs_backwards() const { return high < low; }
};

// "3-7", or "5" for "5-5". White space around a bound is ignored. The caller checks the bounds' order and
// size.
std::optional<NumberRange> parse_range(std::string_view text, char separator = '-');

// Seconds with an optional fraction, such as "90" or "0.25", rounded up to a millisecond.
std::optional<Duration> parse_seconds(std::string_view text);
// "90 s", "0.25 s".
std::string seconds_text(Duration duration);

// In the largest unit that divides it: "16 MiB", "64 KiB", "100 bytes".
std::string size_text(size_t bytes);

// "1 rank", "2 ranks".
std::string counted(size_t count, std::string_view noun);

// Foreign text made safe for a message: control characters escaped, and cut at `limit` bytes.
std::string printable(std::string_view text, size_t limit = 200);
// The same, between single quotes.
std::string in_quotes(std::string_view text);

// Two digits for each byte. Both directions know only lower case.
std::string to_hex(std::string_view bytes);
std::optional<std::string> from_hex(std::string_view hex);

// The candidate that `word` is most likely a misspelling or abbreviation of, for "Did you mean". None if no
// candidate is close.
std::optional<std::string_view> nearest(std::string_view word,
                                        const std::vector<std::string_view>& candidates);

// Whether `text` matches a pattern in which '*' stands for any run of characters.
bool matches(std::string_view pattern, std::string_view text);

template <class Patterns>
bool matches_any(const Patterns& patterns, std::string_view text) {
  for (const auto& pattern : patterns) {
    if (matches(pattern, text)) return true;
  }
  return false;
}

}  // namespace rankrun
