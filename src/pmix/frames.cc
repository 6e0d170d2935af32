#include "pmix/frames.h"

#include "wire/archive.h"

namespace rankrun::pmix {

std::string frame_of(const Envelope& envelope) {
  const std::string body = wire::to_bytes(envelope);
  const uint64_t length = body.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + body;
}

void FrameReader::receive(std::string_view bytes) {
  bytes_.erase(0, consumed_);
  consumed_ = 0;
  bytes_ += bytes;
}

Result<std::optional<Envelope>> FrameReader::next() {
  std::string_view unread = std::string_view(bytes_).substr(consumed_);
  uint64_t length = 0;
  if (unread.size() < sizeof length) return std::nullopt;
  unread.copy(reinterpret_cast<char*>(&length), sizeof length);
  unread.remove_prefix(sizeof length);
  if (unread.size() < length) return std::nullopt;

  consumed_ += sizeof length + length;
  RANKRUN_ASSIGN(Envelope envelope, wire::from_bytes<Envelope>(unread.substr(0, length)));
  return std::optional(std::move(envelope));
}

}  // namespace rankrun::pmix
