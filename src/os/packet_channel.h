// Messages of any length, with descriptors attached, over a SOCK_SEQPACKET socket.
//
// A long message goes as several packets. If the socket does not block, send() keeps those that do not fit,
// and the owner calls flush() when it has room. receive() never blocks.
#pragma once

#include <deque>
#include <optional>

#include "os/packet.h"

namespace rankrun::os {

class PacketChannel {
 public:
  explicit PacketChannel(int socket) : socket_(socket) {}

  // Descriptors may go only over a socket that blocks, since they are not kept.
  void send(std::string_view message, const std::vector<int>& fds = {});
  void flush();
  bool has_unsent() const { return !unsent_.empty(); }

  // The next whole message, if one has come.
  std::optional<Packet> receive();
  // The other end has gone, and all its messages have been received.
  bool is_closed() const { return is_closed_; }

 private:
  int socket_;
  std::deque<std::string> unsent_;
  std::string unfinished_;
  bool is_closed_ = false;
};

}  // namespace rankrun::os
