#include "os/packet.h"

#include <sys/socket.h>

#include <array>
#include <cstring>

namespace rankrun::os {
namespace {

struct alignas(cmsghdr) ControlSpace {
  std::array<char, CMSG_SPACE(sizeof(int) * kMaxPacketFds)> bytes{};
};

}  // namespace

int send_packet(int socket, std::string_view bytes, const std::vector<int>& fds) {
  iovec data{const_cast<char*>(bytes.data()), std::min(bytes.size(), kMaxPacket)};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1};
  ControlSpace control;
  if (!fds.empty()) {
    message.msg_control = control.bytes.data();
    message.msg_controllen = CMSG_SPACE(sizeof(int) * fds.size());
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    header->cmsg_len = CMSG_LEN(sizeof(int) * fds.size());
    std::memcpy(CMSG_DATA(header), fds.data(), sizeof(int) * fds.size());
  }
  return sendmsg(socket, &message, MSG_NOSIGNAL) < 0 ? errno : 0;
}

Transfer receive_packet(int socket, Packet& packet) {
  std::array<char, kMaxPacket> buffer;
  iovec data{buffer.data(), buffer.size()};
  ControlSpace control;
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = control.bytes.data(),
                 .msg_controllen = control.bytes.size()};
  ssize_t size = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  // A peer that closes with our packets unread causes one reset, ahead of the packets that it sent.
  if (size < 0 && errno == ECONNRESET) size = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (size < 0) return transfer_of(size);

  packet = {std::string(buffer.data(), static_cast<size_t>(size)), {}, (message.msg_flags & MSG_CTRUNC) != 0};
  if (const cmsghdr* header = CMSG_FIRSTHDR(&message); header != nullptr && header->cmsg_type == SCM_RIGHTS) {
    for (size_t offset = 0; CMSG_LEN(offset) < header->cmsg_len; offset += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(header) + offset, sizeof fd);
      packet.fds.emplace_back(fd);
    }
  }
  return {.size = packet.bytes.size()};
}

}  // namespace rankrun::os
