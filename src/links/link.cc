#include "links/link.h"

#include "links/aes.h"
#include "os/host.h"
#include "wire/codec.h"

namespace rankrun::links {

Link::Link(os::Loop& loop, os::Fd input, os::Fd output, wire::Side side, const std::string& key,
           Events events)
    : loop_(loop),
      side_(side),
      channel_(side, key, os::random_bytes(wire::kKeySize)),
      events_(std::make_shared<Events>(std::move(events))),
      input_(loop, std::move(input), [this] { read(); }) {
  if (output) {
    output_ = std::make_unique<os::Stream>(loop, std::move(output), os::Task());
    writer_ = output_.get();
  }
  flush();
}

void Link::send(const wire::Envelope& envelope) {
  if (!input_.is_open()) return;
  channel_.send(wire::encode(envelope));
  flush();
}

void Link::flush() {
  bytes_sent_ += channel_.outgoing().size();
  writer_->write(std::exchange(channel_.outgoing(), {}));
}

void Link::read() {
  const auto buffer = os::scratch_buffer();
  const os::Transfer got = reader_->read(buffer);
  if (got.would_block) return;
  bytes_received_ += got.size;
  channel_.receive({buffer.data(), got.size});
  const int error = got.error != 0 ? got.error : writer_->write_error();
  const Result<> outcome =
      got.size > 0 ? deliver() : fail(error != 0 ? os::error_text(error) : "the link closed");
  if (outcome) return;
  close();
  const auto events = events_;
  events->closed(outcome.error().message);
}

Result<> Link::deliver() {
  if (is_proven() && bytes_received_ >= kBytesOfBusyLink && !has_considered_aes_) offer_aes();
  while (input_.is_open()) {
    RANKRUN_ASSIGN(const auto frame, channel_.next_frame());
    flush();  // the handshake may have something to say
    const auto events = events_;
    if (!frame) {
      if (is_proven() && events->activity) events->activity();
      break;
    }
    RANKRUN_ASSIGN(wire::Envelope envelope, wire::decode(*frame));
    RANKRUN_ASSIGN(const bool is_own, take_own_message(envelope.message));
    if (!is_own) events->message(std::move(envelope));
  }
  return {};
}

void Link::close() {
  input_.close();
  if (output_) output_->close();
  if (direct_) direct_->close();
}

// ---- A busy link ----

void Link::offer_aes() {
  has_considered_aes_ = true;
  std::string key = os::random_bytes(wire::kKeySize);
  offered_cipher_ = make_aes(key);
  if (offered_cipher_) send({wire::kTree, wire::AesOffer{std::move(key)}});
}

void Link::move_to(os::Fd socket) {
  if (!input_.is_open()) return;
  direct_ = std::make_unique<os::Stream>(loop_, std::move(socket), [this] { read(); });
  direct_->want_read(false);
  if (side_ == wire::Side::kParent) move_output();
}

void Link::move_output() {
  send({wire::kTree, wire::LinkMoves{}});
  writer_ = direct_.get();
}

// Returns whether `message` was about this link.
Result<bool> Link::take_own_message(const wire::Message& message) {
  if (const auto* offer = std::get_if<wire::AesOffer>(&message)) {
    std::unique_ptr<wire::Cipher> cipher = make_aes(offer->key);
    if (!cipher) return true;
    send({wire::kTree, wire::AesBegins{}});
    channel_.send_with(std::move(cipher));
  } else if (std::holds_alternative<wire::AesBegins>(message)) {
    if (!offered_cipher_) return fail("the other side changed to a cipher that was not offered");
    channel_.receive_with(std::move(offered_cipher_));
  } else if (std::holds_alternative<wire::LinkMoves>(message)) {
    if (!direct_) return fail("the other side moved to a connection that was not made");
    if (writer_ != direct_.get()) move_output();
    input_.want_read(false);
    reader_ = direct_.get();
    reader_->want_read(true);
  } else {
    return false;
  }
  return true;
}

}  // namespace rankrun::links
