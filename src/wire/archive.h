// Turns any structure that has a `serialize` into bytes, and back. cereal walks the structure; the two
// archives here give it plain strings instead of streams, and bounds. It is slow to compile, so include it
// only from a source file that wraps it, as codec.cc does.
#pragma once

#include <algorithm>
#include <bit>
#include <cereal/cereal.hpp>
#include <cereal/types/chrono.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/variant.hpp>
#include <cstring>
#include <vector>

#include "base/error.h"

namespace rankrun::wire {

static_assert(std::endian::native == std::endian::little, "numbers are sent as they lie in memory");

class Encoder : public cereal::OutputArchive<Encoder, cereal::AllowEmptyClassElision> {
 public:
  Encoder() : OutputArchive(this) {}
  void put(const void* data, size_t size) { bytes.append(static_cast<const char*>(data), size); }

  std::string bytes;
};

class Decoder : public cereal::InputArchive<Decoder, cereal::AllowEmptyClassElision> {
 public:
  explicit Decoder(std::string_view bytes) : InputArchive(this), rest(bytes) {}
  void require(uint64_t size) const {
    if (size > rest.size()) throw cereal::Exception("it is cut short");
  }
  void take(void* data, size_t size) {
    require(size);
    if (size > 0) std::memcpy(data, rest.data(), size);
    rest.remove_prefix(size);
  }

  std::string_view rest;
};

template <class T>
concept Number = std::is_arithmetic_v<T>;

void save(Encoder& encoder, const Number auto& number) { encoder.put(&number, sizeof number); }

template <Number T>
void load(Decoder& decoder, T& number) {
  // Through a byte for bool, which may hold only 0 or 1.
  std::conditional_t<std::is_same_v<T, bool>, uint8_t, T> stored{};
  decoder.take(&stored, sizeof stored);
  number = static_cast<T>(stored);
}

template <class T>
void save(Encoder& encoder, const cereal::BinaryData<T>& block) {
  encoder.put(block.data, block.size);
}

template <class T>
void load(Decoder& decoder, cereal::BinaryData<T>& block) {
  decoder.take(block.data, block.size);
}

template <class T>
void serialize(Encoder& encoder, cereal::SizeTag<T>& tag) {
  encoder(static_cast<uint32_t>(tag.size));
}

template <class T>
void serialize(Decoder& decoder, cereal::SizeTag<T>& tag) {
  uint32_t size = 0;
  decoder(size);
  decoder.require(size);  // every element takes at least a byte
  tag.size = size;
}

template <class T>
void save(Encoder& encoder, const std::vector<T>& items) {
  encoder(static_cast<uint32_t>(items.size()));
  for (const T& item : items) encoder(item);
}

// cereal's own makes all the elements first, and one in memory can be hundreds of times a byte.
template <class T>
void load(Decoder& decoder, std::vector<T>& items) {
  uint32_t count = 0;
  decoder(count);
  decoder.require(count);
  items.clear();
  items.reserve(std::min<size_t>(count, decoder.rest.size() / sizeof(T)));
  while (items.size() < count) decoder(items.emplace_back());
}

template <class T>
void serialize(Encoder& encoder, cereal::NameValuePair<T>& named) {
  encoder(named.value);
}

template <class T>
void serialize(Decoder& decoder, cereal::NameValuePair<T>& named) {
  decoder(named.value);
}

}  // namespace rankrun::wire

CEREAL_SETUP_ARCHIVE_TRAITS(rankrun::wire::Decoder, rankrun::wire::Encoder)

namespace rankrun::wire {

template <class T>
std::string to_bytes(const T& value) {
  Encoder encoder;
  encoder(value);
  return std::move(encoder.bytes);
}

template <class T>
Result<T> from_bytes(std::string_view bytes) {
  T value;
  Decoder decoder(bytes);
  try {
    decoder(value);
  } catch (const cereal::Exception& exception) {
    return fail(format("a message cannot be read: {}", exception.what()));
  }
  if (!decoder.rest.empty()) return fail("a message has bytes after its end");
  return value;
}

}  // namespace rankrun::wire
