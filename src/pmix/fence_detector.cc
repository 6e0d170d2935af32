#include "pmix/fence_detector.h"

#include <arpa/inet.h>

#include <algorithm>
#include <utility>

namespace rankrun::pmix {
namespace {

using namespace std::string_view_literals;
using EventKind = ClientEvent::Kind;

constexpr size_t kHeaderSize = 16;
constexpr size_t kTagOffset = 4;
constexpr size_t kLengthOffset = 8;
constexpr size_t kBodyKept = 2048;
constexpr size_t kFenceBodyKept = size_t{64} << 20;  // it may list a million ranks

constexpr char kCommitCommand = 2;
constexpr char kFenceCommand = 3;
constexpr char kGetCommand = 4;
constexpr char kConnectCommand = 10;
constexpr char kDisconnectCommand = 11;
constexpr char kLogCommand = 16;
constexpr char kMakeGroupCommand = 24;
constexpr uint32_t kWildcardRank = 0xfffffffe;

// Since version 4, PMIx packs an integer seven bits to a byte, and doubles it if its type is signed. Earlier
// versions pack it whole, in network order. The count of 1 that opens a body shows which form it has.
constexpr std::string_view kCompactOne = "\x02"sv;
constexpr std::string_view kWholeOne = "\0\0\0\x01"sv;

uint32_t word_at(std::string_view bytes, size_t offset) {
  uint32_t word = 0;
  bytes.copy(reinterpret_cast<char*>(&word), sizeof word, offset);
  return word;
}

// A body without its opening count; empty if its form is unknown.
std::string_view after_count(std::string_view body) {
  if (body.starts_with(kCompactOne)) return body.substr(kCompactOne.size());
  return body.starts_with(kWholeOne) ? body.substr(kWholeOne.size()) : std::string_view();
}

bool is_request(std::string_view body, char command) { return after_count(body).starts_with(command); }

// These all wait for their members, as a fence does.
bool is_fence(std::string_view body) {
  return is_request(body, kFenceCommand) || is_request(body, kConnectCommand) ||
         is_request(body, kDisconnectCommand) || is_request(body, kMakeGroupCommand);
}

// Reads the integers that follow a known text in a body.
class IntegerReader {
 public:
  explicit IntegerReader(std::string_view body) : rest_(body), is_compact_(body.starts_with(kCompactOne)) {}

  bool is_compact() const { return is_compact_; }

  // Returns false if the rest of the body lacks it.
  bool move_past(std::string_view text) {
    const size_t place = rest_.find(text);
    if (place == std::string_view::npos) return false;
    rest_.remove_prefix(place + text.size());
    return true;
  }

  // `size` is that of its type, in bytes.
  std::optional<uint32_t> take(size_t size) {
    constexpr size_t kLongestCompact = 5;
    constexpr uint32_t kContinues = 0x80;
    uint32_t value = 0;
    for (size_t place = 0; place < kLongestCompact && !rest_.empty(); ++place) {
      const uint32_t byte = static_cast<unsigned char>(rest_.front());
      rest_.remove_prefix(1);
      value = is_compact_ ? value | ((byte & ~kContinues) << (7 * place)) : (value << 8) | byte;
      const bool is_last = is_compact_ ? (byte & kContinues) == 0 : place + 1 == size;
      if (is_last) return value;
    }
    return std::nullopt;
  }

 private:
  std::string_view rest_;
  bool is_compact_;
};

// An option is packed as its name, flags, type and value.
std::optional<Duration> packed_timeout(std::string_view body) {
  constexpr uint32_t kInt = 6;
  constexpr uint32_t kInt32 = 9;
  constexpr uint32_t kUnsigned = 11;
  IntegerReader reader(body);
  if (!reader.move_past("pmix.timeout\0"sv)) return std::nullopt;
  reader.take(sizeof(uint32_t));
  const uint32_t type = reader.take(sizeof(uint16_t)).value_or(0);
  const bool states_its_width = !reader.is_compact() && (type == kInt || type == kUnsigned);
  if (states_its_width) reader.take(sizeof(uint16_t));
  uint32_t seconds = reader.take(sizeof(uint32_t)).value_or(0);
  if (reader.is_compact() && (type == kInt || type == kInt32)) seconds /= 2;
  if (seconds == 0) return std::nullopt;
  return std::chrono::seconds(seconds);
}

bool is_success(std::string_view answer) {
  IntegerReader reader(answer);
  reader.take(sizeof(uint32_t));
  return reader.take(sizeof(uint32_t)) == 0U;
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
  const bool is_kept_whole = is_fence(std::string_view(start).substr(kHeaderSize));
  const size_t kept = std::min(length, is_kept_whole ? kFenceBodyKept : kBodyKept);
  if (!fill_to(kHeaderSize + kept)) return std::nullopt;
  to_skip = length - kept;
  return std::exchange(start, {});
}

void FenceDetector::from_client(std::string_view bytes) {
  while (const auto message = requests_.next(bytes, !has_greeted_)) {
    if (has_greeted_) {
      read_request(word_at(*message, kTagOffset), std::string_view(*message).substr(kHeaderSize));
    } else {
      read_greeting(*message);
    }
  }
}

void FenceDetector::read_greeting(std::string_view message) {
  has_greeted_ = true;
  const size_t name = message.find(packed_name_space_);
  if (name != std::string_view::npos) rank_ = ntohl(word_at(message, name + packed_name_space_.size()));
}

void FenceDetector::read_request(uint32_t tag, std::string_view body) {
  const bool is_first = !has_requested_;
  has_requested_ = true;
  if (is_request(body, kLogCommand)) {
    log_tags_.insert(tag);
  } else if (is_request(body, kCommitCommand)) {
    tell({.kind = EventKind::kCommitted});
  } else if (is_fence(body)) {
    fence_tags_.insert(tag);
    tell({.kind = EventKind::kFence, .request_id = tag, .ranks = fence_members(body)});
  } else if (const auto owner = is_request(body, kGetCommand) ? owner_of_value(body) : std::nullopt) {
    get_tags_.insert(tag);
    tell({.kind = EventKind::kGet,
          .request_id = tag,
          .ranks = IdSet::of(*owner),
          .timeout = packed_timeout(body)});
  } else if (is_first && after_count(body).empty()) {
    tell({.kind = EventKind::kUnreadable});
  }
}

// Each member is packed as its namespace and rank.
IdSet FenceDetector::fence_members(std::string_view body) const {
  IdSet members;
  IntegerReader reader(body);
  if (is_request(body, kMakeGroupCommand)) {
    // With these options a group can be made without some of the ranks that the request names.
    for (const std::string_view option : {"pmix.grp.opt", "pmix.grp.add"}) {
      if (body.find(option) != std::string_view::npos) return {};
    }
    reader.move_past("\0"sv);  // the group's own name
  }
  while (reader.move_past(packed_name_space_)) {
    const uint32_t rank = reader.take(sizeof(Rank)).value_or(job_size_);
    if (rank == kWildcardRank) return IdSet::between(0, job_size_);
    if (rank >= job_size_) return {};
    members.add(rank);
  }
  return members;
}

// A get is packed as the owner's namespace, a count of 1 and the owner's rank.
std::optional<Rank> FenceDetector::owner_of_value(std::string_view body) const {
  IntegerReader reader(body);
  if (!reader.move_past(packed_name_space_)) return std::nullopt;
  reader.take(sizeof(uint32_t));
  const uint32_t rank = reader.take(sizeof(Rank)).value_or(job_size_);
  return rank < job_size_ ? std::optional(rank) : std::nullopt;
}

void FenceDetector::from_server(std::string_view bytes) {
  if (!has_requested_) return;  // the answer to the greeting has no header
  while (const auto message = answers_.next(bytes, false)) {
    const uint32_t tag = word_at(*message, kTagOffset);
    const bool ends_a_wait = fence_tags_.contains(tag) || get_tags_.contains(tag);
    log_tags_.erase(tag);
    fence_tags_.erase(tag);
    get_tags_.erase(tag);
    if (!ends_a_wait) continue;
    const bool succeeded = is_success(std::string_view(*message).substr(kHeaderSize));
    tell({.kind = succeeded ? EventKind::kAnswered : EventKind::kRefused, .request_id = tag});
  }
}

void FenceDetector::tell(ClientEvent event) const {
  if (!rank_ || *rank_ >= job_size_) return;
  event.rank = *rank_;
  on_event_(event);
}

}  // namespace rankrun::pmix
