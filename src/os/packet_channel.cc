// Each packet ends in a byte that says whether its message goes on in the next.
#include "os/packet_channel.h"

#include <unistd.h>

namespace rankrun::os {

void PacketChannel::send(std::string_view message, const std::vector<int>& fds) {
  constexpr size_t kPartSize = kMaxPacket - 1;
  for (; message.size() > kPartSize; message.remove_prefix(kPartSize))
    unsent_.push_back(std::string(message.substr(0, kPartSize)) + '+');
  std::string last = std::string(message) + '.';
  if (fds.empty()) unsent_.push_back(last);
  flush();
  // The kernel limits how many descriptors one user has in flight.
  while (!fds.empty() && send_packet(socket_, last, fds) == ETOOMANYREFS) usleep(1000);
}

void PacketChannel::flush() {
  // After any other failure the peer has gone, which receive() will show.
  while (has_unsent() && send_packet(socket_, unsent_.front()) != EAGAIN) unsent_.pop_front();
}

std::optional<Packet> PacketChannel::receive() {
  while (true) {
    Packet packet;
    const Transfer got = receive_packet(socket_, packet);
    is_closed_ = got.is_closed();
    if (got.size == 0) return std::nullopt;
    const bool goes_on = packet.bytes.back() == '+';
    unfinished_.append(packet.bytes, 0, packet.bytes.size() - 1);
    if (goes_on) continue;
    packet.bytes = std::exchange(unfinished_, {});
    return packet;
  }
}

}  // namespace rankrun::os
