// Each packet is one descriptor, with its number.
#include "ranks/caller_descriptors.h"

#include <poll.h>
#include <unistd.h>

#include <map>

#include "os/host.h"
#include "os/local_socket.h"
#include "os/network.h"
#include "os/packet.h"
#include "os/terminal.h"

namespace rankrun::ranks {

std::unique_ptr<DescriptorOffer> DescriptorOffer::open(os::Loop& loop, plan::Streams& streams) {
  std::vector<int> offered = os::inherited_descriptors();
  if (streams.input_ranks.size() == 1 && !os::is_terminal(STDIN_FILENO)) offered.push_back(STDIN_FILENO);
  if (offered.empty()) return nullptr;
  const std::string name = "rankrun.descriptors." + to_hex(os::random_bytes(8));
  auto listener = os::listen_locally(name);
  if (!listener) return nullptr;
  streams.caller_socket = name;
  return std::make_unique<DescriptorOffer>(loop, std::move(*listener), std::move(offered));
}

DescriptorOffer::DescriptorOffer(os::Loop& loop, os::Fd listener, std::vector<int> offered)
    : offered_(std::move(offered)), listener_(loop, std::move(listener), [this] { serve(); }) {}

void DescriptorOffer::serve() const {
  const auto socket = os::accept_from(listener_.fd());
  if (!socket || !*socket || os::peer_user(socket->get()) != geteuid()) return;
  for (const int fd : offered_) {
    // The keeper does nothing but take them, so this wait is short.
    while (true) {
      const int error = os::send_packet(socket->get(), std::to_string(fd), {fd});
      if (error != EAGAIN && error != ETOOMANYREFS) break;
      usleep(1000);
    }
  }
}

bool take_caller_descriptors(const plan::Streams& streams, int& own_socket) {
  if (streams.caller_socket.empty()) return false;
  auto socket = os::connect_locally(streams.caller_socket);
  if (!socket || os::peer_user(socket->get()) != geteuid()) return false;  // this is another host
  std::map<int, os::Fd> taken;
  for (os::Transfer got{.would_block = true}; !got.is_closed();) {
    os::wait_until_ready(socket->get(), POLLIN);
    os::Packet packet;
    got = os::receive_packet(socket->get(), packet);
    if (!packet.fds.empty()) taken[parse_integer<int>(packet.bytes).value_or(-1)] = std::move(packet.fds[0]);
  }
  socket->close();
  if (taken.empty()) return false;
  const int above = std::max(taken.rbegin()->first, STDERR_FILENO) + 1;
  auto moved_socket = os::duplicate(own_socket, above);
  if (!moved_socket) return false;
  close(std::exchange(own_socket, moved_socket->release()));
  for (auto& [number, fd] : taken) fd = os::duplicate(fd.get(), above).value_or(os::Fd());
  std::erase_if(taken, [](const auto& entry) { return dup2(entry.second.get(), entry.first) < 0; });
  return taken.contains(STDIN_FILENO);
}

}  // namespace rankrun::ranks
