// An authenticated, encrypted stream of frames between two holders of the tree's key.
//
// Each side opens with a fixed mark and 32 random bytes. The key and both sides' bytes give one session key
// for each direction. A frame is a 4-byte length and a ChaCha20-Poly1305 box, numbered by its position, so a
// frame that is replayed, reordered or reflected does not open. The parent's first frame is empty: it proves
// the parent to an agent that dials several addresses at once. Either direction may change to another cipher
// later.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "wire/cipher.h"

namespace rankrun::wire {

inline constexpr size_t kMaxFrame = size_t{1} << 30;
inline constexpr size_t kMaxFirstFrame = 512;  // all that a stranger can make us hold

inline constexpr std::string_view kDifferentKey = "the other side has a different key";

// The parent is the end nearer to the front end, whichever of them dialled.
enum class Side : uint8_t { kParent, kChild };

// One end of such a stream. It makes no system call: its owner moves the bytes. The owner transmits whatever
// is in outgoing(), at first and after each call of next_frame() or send(). It hands what arrives to
// receive(), and then calls next_frame() until that has no frame.
class Channel {
 public:
  // `key` and `fresh_random` have kKeySize bytes.
  Channel(Side side, std::string key, std::string fresh_random);

  void receive(std::string_view bytes);
  // The next whole frame, if one has arrived. After an error the channel is useless.
  Result<std::optional<std::string>> next_frame();
  // Whether the other side has shown that it has the key.
  bool is_proven() const { return frames_received_ > 0; }

  // Only once the other side's opening has arrived, which is so when is_proven().
  void send(std::string_view frame);
  // The bytes to transmit. The caller removes what it has sent.
  std::string& outgoing() { return outgoing_; }

  // Each applies from the next frame on, so the two ends must call them at the same place in the stream.
  void send_with(std::unique_ptr<Cipher> cipher) { sending_ = std::move(cipher); }
  void receive_with(std::unique_ptr<Cipher> cipher) { receiving_ = std::move(cipher); }

 private:
  // Whether the other side's opening is whole. If so, it is consumed and the session keys are made.
  Result<bool> read_opening();
  // Decrypts and consumes the next frame, if it is whole.
  Result<std::optional<std::string>> open_frame();
  std::string_view unread() const { return std::string_view(incoming_).substr(consumed_); }

  Side side_;
  std::string key_;
  std::string own_random_;
  bool opened_ = false;  // the other side's opening has been read
  std::unique_ptr<Cipher> sending_;
  std::unique_ptr<Cipher> receiving_;
  uint64_t frames_sent_ = 0;
  uint64_t frames_received_ = 0;
  std::string incoming_;
  size_t consumed_ = 0;  // how much of `incoming_` has been read
  std::string outgoing_;
};

// Hex digits that follow from a key and a text, and that nobody without the key can foresee.
std::string keyed_name(std::string_view key, std::string_view text);

}  // namespace rankrun::wire
