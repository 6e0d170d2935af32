// A link to another rankrun process: envelopes over an encrypted channel, over a socket or a pair of pipes.
//
// The two ends first prove to each other that they have the key. send() never blocks. What arrives, and the
// link's end, are told through `Events`, from the loop.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "os/loop.h"
#include "os/stream.h"
#include "wire/channel.h"
#include "wire/messages.h"

namespace rankrun::links {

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
  int fd() const { return input_.fd(); }

 private:
  void read();
  Result<> deliver();
  void flush();
  os::Stream& output() { return output_ ? *output_ : input_; }

  wire::Channel channel_;
  std::shared_ptr<Events> events_;
  os::Stream input_;
  std::unique_ptr<os::Stream> output_;  // null where `input_` serves both ways
};

// Closes it now, and destroys it when that is safe.
inline void discard(os::Loop& loop, std::unique_ptr<Link> link) {
  if (link) link->close();
  loop.dispose(std::move(link));
}

}  // namespace rankrun::links
