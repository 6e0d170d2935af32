#include "wire/channel.h"

#include <sodium.h>

#include <cstring>

#include "base/text.h"

namespace rankrun::wire {
namespace {

constexpr std::string_view kOpeningMark = "rankrun\x01";
constexpr size_t kLengthSize = sizeof(uint32_t);
const unsigned char* as_bytes(const char* text) { return reinterpret_cast<const unsigned char*>(text); }
unsigned char* as_bytes(char* text) { return reinterpret_cast<unsigned char*>(text); }

class ChaCha final : public Cipher {
 public:
  using Key = std::array<unsigned char, kKeySize>;
  explicit ChaCha(const Key& key) : key_(key) {}

  void seal(const Nonce& nonce, std::string_view plain, std::span<char> sealed) override {
    crypto_aead_chacha20poly1305_ietf_encrypt(as_bytes(sealed.data()), nullptr,
                                              as_bytes(std::to_address(plain.begin())), plain.size(), nullptr,
                                              0, nullptr, nonce.data(), key_.data());
  }
  bool open(const Nonce& nonce, std::string_view sealed, std::span<char> plain) override {
    return crypto_aead_chacha20poly1305_ietf_decrypt(as_bytes(plain.data()), nullptr, nullptr,
                                                     as_bytes(std::to_address(sealed.begin())), sealed.size(),
                                                     nullptr, 0, nonce.data(), key_.data()) == 0;
  }

 private:
  static_assert(kTagSize == crypto_aead_chacha20poly1305_ietf_ABYTES &&
                sizeof(Nonce) == crypto_aead_chacha20poly1305_ietf_NPUBBYTES);
  Key key_;
};

Nonce nonce_of(uint64_t frame_number) {
  Nonce nonce{};
  std::memcpy(nonce.data(), &frame_number, sizeof frame_number);
  return nonce;
}

}  // namespace

Channel::Channel(Side side, std::string key, std::string fresh_random)
    : side_(side), key_(std::move(key)), own_random_(std::move(fresh_random)) {
  // Without it libsodium still works, but does not choose the fast code for this CPU.
  [[maybe_unused]] const int already_started = sodium_init();
  outgoing_.append(kOpeningMark).append(own_random_);
}

void Channel::receive(std::string_view bytes) {
  incoming_.erase(0, consumed_);
  consumed_ = 0;
  incoming_ += bytes;
}

Result<bool> Channel::read_opening() {
  if (!kOpeningMark.starts_with(unread().substr(0, kOpeningMark.size()))) {
    return fail("the other side is not rankrun");
  }
  if (unread().size() < kOpeningMark.size() + kKeySize) return false;
  const std::string their_random(unread().substr(kOpeningMark.size(), kKeySize));
  consumed_ += kOpeningMark.size() + kKeySize;

  const bool is_parent = side_ == Side::kParent;
  const std::string randoms = is_parent ? own_random_ + their_random : their_random + own_random_;
  const auto cipher_for = [&](std::string_view direction) {
    const std::string input = randoms + std::string(direction);
    ChaCha::Key session_key{};
    crypto_generichash(session_key.data(), session_key.size(), as_bytes(input.data()), input.size(),
                       as_bytes(key_.data()), key_.size());
    return std::make_unique<ChaCha>(session_key);
  };
  sending_ = cipher_for(is_parent ? "down" : "up");
  receiving_ = cipher_for(is_parent ? "up" : "down");
  if (is_parent) send("");  // proves that we have the key
  return true;
}

Result<std::optional<std::string>> Channel::open_frame() {
  if (unread().size() < kLengthSize) return std::nullopt;
  uint32_t size = 0;
  std::memcpy(&size, unread().data(), kLengthSize);
  if (size > (is_proven() ? kMaxFrame : kMaxFirstFrame)) return fail("a frame is too long");
  if (unread().size() < kLengthSize + size + kTagSize) return std::nullopt;

  std::string frame(size, '\0');
  if (!receiving_->open(nonce_of(frames_received_), unread().substr(kLengthSize, size + kTagSize), frame)) {
    return fail(std::string(is_proven() ? "the data on the link was altered" : kDifferentKey));
  }
  ++frames_received_;
  consumed_ += kLengthSize + size + kTagSize;
  return frame;
}

Result<std::optional<std::string>> Channel::next_frame() {
  if (!opened_) {
    RANKRUN_ASSIGN(opened_, read_opening());
    if (!opened_) return std::nullopt;
  }
  if (side_ == Side::kChild && !is_proven()) {
    RANKRUN_ASSIGN(const auto proof, open_frame());
    if (!proof) return std::nullopt;
  }
  return open_frame();
}

void Channel::send(std::string_view frame) {
  const auto size = static_cast<uint32_t>(frame.size());
  const size_t start = outgoing_.size();
  outgoing_.resize(start + kLengthSize + size + kTagSize);
  std::memcpy(&outgoing_[start], &size, kLengthSize);
  sending_->seal(nonce_of(frames_sent_), frame, std::span(outgoing_).subspan(start + kLengthSize));
  ++frames_sent_;
}

std::string keyed_name(std::string_view key, std::string_view text) {
  std::array<unsigned char, crypto_generichash_BYTES_MIN> hash{};
  crypto_generichash(hash.data(), hash.size(), as_bytes(std::to_address(text.begin())), text.size(),
                     as_bytes(std::to_address(key.begin())), key.size());
  return to_hex(std::string(hash.begin(), hash.end()));
}

}  // namespace rankrun::wire
