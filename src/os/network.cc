#include "os/network.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/text.h"
#include "os/files.h"

namespace rankrun::os {
namespace {

void set_option(int socket, int level, int name, int value) {
  setsockopt(socket, level, name, &value, sizeof value);
}

Result<Fd> make_tcp_socket(int family) {
  Fd made(socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!made) return system_failure("make a socket");
  return made;
}

template <class Query>
std::optional<Endpoint> end_of(int socket, Query query) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  if (query(socket, reinterpret_cast<sockaddr*>(&storage), &size) != 0) return std::nullopt;
  return Endpoint::from_raw(reinterpret_cast<sockaddr*>(&storage));
}

}  // namespace

std::optional<Endpoint> Endpoint::from_address(std::string_view address, uint16_t port) {
  const std::string text(address);
  Endpoint endpoint;
  if (inet_pton(AF_INET, text.c_str(), &endpoint.storage_.v4.sin_addr) == 1) {
    endpoint.storage_.any.sa_family = AF_INET;
  } else if (inet_pton(AF_INET6, text.c_str(), &endpoint.storage_.v6.sin6_addr) == 1) {
    endpoint.storage_.any.sa_family = AF_INET6;
  } else {
    return std::nullopt;
  }
  return endpoint.with_port(port);
}

std::optional<Endpoint> Endpoint::from_text(std::string_view text) {
  const size_t colon = text.rfind(':');
  const auto port = parse_integer<uint16_t>(text.substr(colon + 1));
  std::string_view address = text.substr(0, colon);
  if (address.starts_with('[') && address.ends_with(']')) address = address.substr(1, address.size() - 2);
  return port ? from_address(address, *port) : std::nullopt;
}

std::optional<Endpoint> Endpoint::from_raw(const sockaddr* raw) {
  if (raw == nullptr || (raw->sa_family != AF_INET && raw->sa_family != AF_INET6)) return std::nullopt;
  Endpoint endpoint;
  std::memcpy(&endpoint.storage_, raw,
              raw->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6));
  return endpoint;
}

std::optional<Endpoint> Endpoint::local_end_of(int socket) { return end_of(socket, getsockname); }

std::optional<Endpoint> Endpoint::remote_end_of(int socket) { return end_of(socket, getpeername); }

Endpoint Endpoint::with_port(uint16_t port) const {
  Endpoint changed = *this;
  changed.storage_.v4.sin_port = htons(port);
  return changed;
}

std::string_view Endpoint::address_bytes() const {
  if (family() == AF_INET) return {reinterpret_cast<const char*>(&storage_.v4.sin_addr), sizeof(in_addr)};
  return {reinterpret_cast<const char*>(&storage_.v6.sin6_addr), sizeof(in6_addr)};
}

std::string Endpoint::address() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(family(), std::to_address(address_bytes().begin()), text.data(), text.size());
  return text.data();
}

std::string Endpoint::text() const {
  return family() == AF_INET ? format("{}:{}", address(), port()) : format("[{}]:{}", address(), port());
}

std::vector<InterfaceAddress> interface_addresses() {
  std::vector<InterfaceAddress> found;
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return found;
  for (const int family : {AF_INET, AF_INET6}) {
    for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
      const auto endpoint = Endpoint::from_raw(entry->ifa_addr);
      if (!endpoint || endpoint->family() != family || (entry->ifa_flags & IFF_UP) == 0) continue;
      if (endpoint->address().starts_with("fe80:")) continue;
      found.push_back({entry->ifa_name, *endpoint, (entry->ifa_flags & IFF_LOOPBACK) != 0});
    }
  }
  freeifaddrs(list);
  return found;
}

Result<Fd> listen_on(const Endpoint& address, uint16_t low, uint16_t high) {
  for (uint32_t port = low;; ++port) {
    RANKRUN_ASSIGN(Fd listener, make_tcp_socket(address.family()));
    if (address.family() == AF_INET6) set_option(listener.get(), IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (port != 0) set_option(listener.get(), SOL_SOCKET, SO_REUSEADDR, 1);  // the last job's may linger
    const Endpoint endpoint = address.with_port(static_cast<uint16_t>(port));
    if (bind(listener.get(), endpoint.raw(), endpoint.raw_size()) == 0 &&
        listen(listener.get(), 65535) == 0) {
      return listener;
    }
    if (const int error = errno; port >= high) {
      return system_failure(
          low == 0 ? "listen on " + address.address() : format("listen on a port in {}-{}", low, high),
          error);
    }
  }
}

std::pair<uint16_t, uint16_t> automatic_ports() {
  const std::string text = read_system_file("/proc/sys/net/ipv4/ip_local_port_range");
  const auto ends = words(text);
  if (ends.size() != 2) return {};
  return {parse_integer<uint16_t>(ends[0]).value_or(0), parse_integer<uint16_t>(ends[1]).value_or(0)};
}

Result<Fd> accept_from(int listener) {
  Fd accepted(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!accepted && (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS)) {
    return system_failure("accept a connection");
  }
  return accepted;
}

Result<Fd> start_connecting(const Endpoint& peer) {
  RANKRUN_ASSIGN(Fd connection, make_tcp_socket(peer.family()));
  send_without_delay(connection.get());
  if (connect(connection.get(), peer.raw(), peer.raw_size()) != 0 && errno != EINPROGRESS) {
    const int error = errno;
    return system_failure("connect to " + peer.text(), error);
  }
  return connection;
}

void send_without_delay(int socket) { set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1); }

void watch_peer_host(int socket, bool on) {
  constexpr int kProbeSeconds = 4;
  constexpr int kPatienceMs = 20'000;
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, on ? 1 : 0);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, kProbeSeconds);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, kProbeSeconds);
  set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, on ? kPatienceMs : 0);
}

void acknowledge_at_once(int socket) { set_option(socket, IPPROTO_TCP, TCP_QUICKACK, 1); }

}  // namespace rankrun::os
