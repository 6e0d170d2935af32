#include "os/local_socket.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>

#include "base/text.h"
#include "os/files.h"

namespace rankrun::os {
namespace {

template <class Call>
Result<Fd> socket_named(std::string_view name, int type, Call call, std::string_view attempt) {
  sockaddr_un address{AF_UNIX};
  const size_t length = name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length);
  Fd made(socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!made || call(made.get(), reinterpret_cast<const sockaddr*>(&address), size) != 0)
    return system_failure(attempt);
  return made;
}

}  // namespace

Result<Fd> listen_locally(std::string_view name, int type) {
  RANKRUN_ASSIGN(Fd listener, socket_named(name, type, bind, "name a local socket"));
  if (listen(listener.get(), SOMAXCONN) != 0) return system_failure("listen on a local socket");
  return listener;
}

Result<Fd> connect_locally(std::string_view name, int type) {
  return socket_named(name, type, connect, "connect");
}

std::optional<uid_t> peer_user(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return std::nullopt;
  return peer.uid;
}

std::vector<std::string> local_listeners(std::string_view prefix) {
  constexpr std::string_view kListeningFlags = "00010000";
  std::vector<std::string> names;
  const std::string table = read_system_file("/proc/net/unix");
  for (const std::string_view line : split(table, '\n')) {
    const auto fields = words(line);  // slot references protocol flags type state inode @name
    if (fields.size() == 8 && fields[3] == kListeningFlags && fields[7].starts_with('@') &&
        fields[7].substr(1).starts_with(prefix)) {
      names.emplace_back(fields[7].substr(1));
    }
  }
  return names;
}

}  // namespace rankrun::os
