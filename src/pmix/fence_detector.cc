#include "pmix/fence_detector.h"

#include <arpa/inet.h>

#include <algorithm>
#include <utility>

namespace rankrun::pmix {
namespace {

using namespace std::string_literals;

constexpr size_t kHeaderSize = 16;
constexpr size_t kTagOffset = 4;
constexpr size_t kLengthOffset = 8;
constexpr size_t kBodyKept = 512;
constexpr char kFenceCommand = 3;
constexpr char kLogCommand = 16;

uint32_t word_at(std::string_view bytes, size_t offset) {
  uint32_t word = 0;
  bytes.copy(reinterpret_cast<char*>(&word), sizeof word, offset);
  return word;
}

// The count as PMIx 4 packs it, and as earlier versions do; then the command.
bool is_request(std::string_view body, char command) {
  return body.starts_with("\x02"s + command) || body.starts_with("\0\0\0\x01"s + command);
}

}  // namespace

bool is_whole_greeting(std::string_view bytes) {
  constexpr size_t kLongestGreeting = size_t{128} << 10;
  if (bytes.size() < kHeaderSize) return false;
  const size_t length = word_at(bytes, kLengthOffset);
  return length > kLongestGreeting || bytes.size() >= kHeaderSize + length;
}

std::optional<std::string> FenceDetector::Splitter::next(std::string_view& bytes, bool length_in_host_order) {
  const size_t skipped = std::min(to_skip, bytes.size());
  to_skip -= skipped;
  bytes.remove_prefix(skipped);
  const auto fill_to = [&](size_t size) {
    const std::string_view part = bytes.substr(0, size - std::min(size, start.size()));
    start += part;
    bytes.remove_prefix(part.size());
    return start.size() >= size;
  };
  if (!fill_to(kHeaderSize)) return std::nullopt;
  const size_t length =
      length_in_host_order ? word_at(start, kLengthOffset) : ntohl(word_at(start, kLengthOffset));
  if (!fill_to(kHeaderSize + std::min(length, kBodyKept))) return std::nullopt;
  to_skip = length - std::min(length, kBodyKept);
  return std::exchange(start, {});
}

void FenceDetector::from_client(std::string_view bytes) {
  while (const auto message = requests_.next(bytes, !has_greeted_)) {
    if (!std::exchange(has_greeted_, true)) {
      const size_t name = message->find(name_space_ + '\0');
      if (name != std::string::npos) rank_ = ntohl(word_at(*message, name + name_space_.size() + 1));
      continue;
    }
    has_requested_ = true;
    const std::string_view body = std::string_view(*message).substr(kHeaderSize);
    if (is_request(body, kLogCommand)) log_tags_.insert(word_at(*message, kTagOffset));
    if (!rank_ || !is_request(body, kFenceCommand)) continue;
    fence_tag_ = word_at(*message, kTagOffset);
    on_change_(*rank_, true);
  }
}

void FenceDetector::from_server(std::string_view bytes) {
  if (!has_requested_) return;  // the answer to the greeting has no header
  while (const auto message = answers_.next(bytes, false)) {
    log_tags_.erase(word_at(*message, kTagOffset));
    if (fence_tag_ != word_at(*message, kTagOffset)) continue;
    fence_tag_.reset();
    on_change_(*rank_, false);
  }
}

}  // namespace rankrun::pmix
