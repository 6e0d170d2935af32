// How a link that turns out to be busy is made faster. These messages concern one link, and go no further.
//
// Each direction changes to AES by itself: its receiver sends AesOffer, and its sender answers with
// AesBegins. A link on ssh's stdin and stdout may also move to TCP: the child sends DirectWish, the parent
// answers with DirectOffer, and once the child has connected each sends LinkMoves.
#pragma once

#include <string>

#include "wire/route.h"

namespace rankrun::wire {

struct AesOffer {
  static constexpr Route kRoute = Route::kTree;
  std::string key;
  void serialize(auto& archive) { archive(key); }
};

// The last frame in the old cipher.
struct AesBegins {
  static constexpr Route kRoute = Route::kTree;
  void serialize(auto& /*archive*/) {}
};

// `address` is the one from which the child's sshd was called.
struct DirectWish {
  static constexpr Route kRoute = Route::kTree;
  std::string address;
  void serialize(auto& archive) { archive(address); }
};

// Where the parent listens, and a key that serves for that one connection.
struct DirectOffer {
  static constexpr Route kRoute = Route::kTree;
  std::string endpoint;
  std::string key;
  void serialize(auto& archive) { archive(endpoint, key); }
};

// The last frame on ssh.
struct LinkMoves {
  static constexpr Route kRoute = Route::kTree;
  void serialize(auto& /*archive*/) {}
};

}  // namespace rankrun::wire
