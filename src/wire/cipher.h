// What seals and opens the frames of one direction of a wire::Channel.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string_view>

namespace rankrun::wire {

inline constexpr size_t kKeySize = 32;
inline constexpr size_t kTagSize = 16;

// No two frames under one key may have the same.
using Nonce = std::array<unsigned char, 12>;

class Cipher {
 public:
  virtual ~Cipher() = default;
  // `sealed` has room for `plain` and then kTagSize bytes more.
  virtual void seal(const Nonce& nonce, std::string_view plain, std::span<char> sealed) = 0;
  // The reverse. False if `sealed` was not made by seal() with this key and nonce.
  virtual bool open(const Nonce& nonce, std::string_view sealed, std::span<char> plain) = 0;
};

}  // namespace rankrun::wire
