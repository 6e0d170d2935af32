// A link to another rankrun process: envelopes over an encrypted channel, over a socket or a pair of pipes.
//
// The two ends first prove to each other that they have the key. send() never blocks. What arrives, and the
// link's end, are told through `Events`, from the loop. A busy link changes its cipher by itself, and its
// owner may move it to another socket: see wire/busy_link.h.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "os/loop.h"
#include "os/stream.h"
#include "wire/channel.h"
#include "wire/messages.h"

namespace rankrun::links {

// Making a link faster takes about a millisecond, which only one that carries this much earns back.
inline constexpr uint64_t kBytesOfBusyLink = uint64_t{1} << 20;

class Link {
 public:
  struct Events {
    std::function<void(wire::Envelope)> message;
    std::function<void(const std::string& reason)> closed;
    os::Task activity;  // any bytes from a proven peer; may be empty
  };

  // `output` is empty where `input` is a socket that serves both ways.
  Link(os::Loop& loop, os::Fd input, os::Fd output, wire::Side side, const std::string& key, Events events);

  // It takes effect with the next message, even from inside a callback.
  void redirect(Events events) { events_ = std::make_shared<Events>(std::move(events)); }
  void send(const wire::Envelope& envelope);
  // No callback follows. Safe inside one, unlike destruction.
  void close();
  bool is_proven() const { return channel_.is_proven(); }
  bool is_busy() const { return std::max(bytes_sent_, bytes_received_) >= kBytesOfBusyLink; }
  int fd() const { return reader_->fd(); }

  // Closes the link but not its socket. Neither end may have anything on the way.
  os::Fd release_socket() { return input_.release(); }
  // Carries on over `socket`, in order. The child must call it first, and then the parent, each at most once.
  // The old descriptors stay open, since a remote shell may take their end for the session's.
  void move_to(os::Fd socket);

 private:
  void read();
  Result<> deliver();
  Result<bool> take_own_message(const wire::Message& message);
  void offer_aes();
  void move_output();
  void flush();

  os::Loop& loop_;
  wire::Side side_;
  wire::Channel channel_;
  std::shared_ptr<Events> events_;
  os::Stream input_;
  std::unique_ptr<os::Stream> output_;  // null where `input_` serves both ways
  std::unique_ptr<os::Stream> direct_;  // from move_to()
  // Those of the three that are in use.
  os::Stream* reader_ = &input_;
  os::Stream* writer_ = &input_;
  uint64_t bytes_sent_ = 0;
  uint64_t bytes_received_ = 0;
  bool has_considered_aes_ = false;
  std::unique_ptr<wire::Cipher> offered_cipher_;
};

// Closes it now, and destroys it when that is safe.
inline void discard(os::Loop& loop, std::unique_ptr<Link> link) {
  if (link) link->close();
  loop.dispose(std::move(link));
}

}  // namespace rankrun::links
