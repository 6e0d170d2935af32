// Messages with descriptors attached, over a SOCK_SEQPACKET socket. An agent and its keeper talk in these. A
// packet arrives whole or not at all, and the receiver gets its own copy of each descriptor.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "os/fd.h"

namespace rankrun::os {

inline constexpr size_t kMaxPacket = 8192;
inline constexpr size_t kMaxPacketFds = 4;

struct Packet {
  std::string bytes;
  std::vector<Fd> fds;
  bool lost_fds = false;  // the receiver had no room for them
};

// Gives 0 or an errno. Bytes beyond kMaxPacket are cut off, and `fds` must not exceed kMaxPacketFds.
int send_packet(int socket, std::string_view bytes, const std::vector<int>& fds = {});
// Fills `packet` if the Transfer has a size. Never blocks.
Transfer receive_packet(int socket, Packet& packet);

}  // namespace rankrun::os
