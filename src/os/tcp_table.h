// What the kernel knows about a TCP socket on this host, whichever process holds it. A TCP socket has no
// SO_PEERCRED, so this is how rankrun learns who has connected to a loopback port.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string_view>

#include "base/text.h"
#include "os/network.h"

namespace rankrun::os {

struct TcpSocket {
  uid_t owner = 0;
  bool is_established = false;  // and held by a process; `owner` means nothing otherwise
  bool is_retransmitting = false;
  Duration unanswered_for{};  // since the last acknowledgement, if one is awaited and the kernel tells
};

// The socket whose own end is `local`, and which is connected to `remote`.
std::optional<TcpSocket> find_tcp_socket(const Endpoint& local, const Endpoint& remote);
// The same from the text of /proc/net/tcp or tcp6, for kernels without socket diagnostics.
std::optional<TcpSocket> find_in_tcp_table(std::string_view table, const Endpoint& local,
                                           const Endpoint& remote);

// Whether a process of this user holds an established connection.
bool has_tcp_connection(pid_t pid);
// The same, and all that it has sent has been acknowledged in time.
bool has_sound_tcp_connection(pid_t pid);

// Whether the other end of a loopback connection belongs to this process's user.
bool is_from_own_user(int socket);

}  // namespace rankrun::os
