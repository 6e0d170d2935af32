// TCP by numeric address. No name is ever resolved, and every socket that is made here is non-blocking, so
// all of it may be used on the event loop.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "os/fd.h"

namespace rankrun::os {

// An IPv4 or IPv6 address with a port, as a value. Each from_* gives none for what is neither.
class Endpoint {
 public:
  static std::optional<Endpoint> from_address(std::string_view address, uint16_t port = 0);
  // "10.0.0.1:80" or "[::1]:80".
  static std::optional<Endpoint> from_text(std::string_view text);
  static std::optional<Endpoint> from_raw(const sockaddr* raw);
  static std::optional<Endpoint> local_end_of(int socket);
  static std::optional<Endpoint> remote_end_of(int socket);

  int family() const { return storage_.any.sa_family; }
  uint16_t port() const { return ntohs(storage_.v4.sin_port); }  // at the same place in both families
  Endpoint with_port(uint16_t port) const;
  // 4 or 16 bytes, in network order.
  std::string_view address_bytes() const;
  // "10.0.0.1" or "::1".
  std::string address() const;
  // With the port, as from_text() reads it.
  std::string text() const;

  // For bind and connect.
  const sockaddr* raw() const { return &storage_.any; }
  socklen_t raw_size() const { return family() == AF_INET ? sizeof storage_.v4 : sizeof storage_.v6; }

 private:
  union {
    sockaddr_in6 v6;
    sockaddr_in v4;
    sockaddr any;
  } storage_{};
};

struct InterfaceAddress {
  std::string interface;
  Endpoint endpoint;
  bool is_loopback = false;
};

// Of the interfaces that are up, IPv4 first. Link-local IPv6 addresses are left out.
std::vector<InterfaceAddress> interface_addresses();

// On the first free port from `low` to `high`; on any if they are 0. "::" takes IPv4 too.
Result<Fd> listen_on(const Endpoint& address, uint16_t low = 0, uint16_t high = 0);
// The first and last of the ports that the kernel gives to sockets which ask for any.
std::pair<uint16_t, uint16_t> automatic_ports();
// The next connection, or an empty Fd if nobody is waiting. It is an error only to lack descriptors or
// memory.
Result<Fd> accept_from(int listener);
// The socket becomes writable when the attempt ends, and a read or write then gives any error.
Result<Fd> start_connecting(const Endpoint& peer);
// Makes small messages leave at once (TCP_NODELAY).
void send_without_delay(int socket);
// Makes acknowledgements leave at once, for a peer that holds small messages back until it has one. It lasts
// until the next read.
void acknowledge_at_once(int socket);
// While on, the kernel closes the connection some 20 s after the peer's host has stopped answering.
void watch_peer_host(int socket, bool on);

}  // namespace rankrun::os
