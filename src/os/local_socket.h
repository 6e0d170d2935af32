// Unix sockets in the abstract namespace, which leave no file behind. Anyone on the host can connect to one,
// so each side asks the kernel who the other is.
#pragma once

#include <sys/socket.h>
#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "os/fd.h"

namespace rankrun::os {

// Both give sockets that do not block. `type` is SOCK_STREAM or SOCK_SEQPACKET.
Result<Fd> listen_locally(std::string_view name, int type = SOCK_STREAM);
Result<Fd> connect_locally(std::string_view name, int type = SOCK_STREAM);
// The user of the process at the other end.
std::optional<uid_t> peer_user(int socket);
// The names that start with `prefix` and are being listened on.
std::vector<std::string> local_listeners(std::string_view prefix);

}  // namespace rankrun::os
