#include "links/carrier.h"

#include <unistd.h>

#include "os/host.h"
#include "os/tcp_table.h"

namespace rankrun::links {

std::optional<bool> is_carrier_sound(int socket, const Environment& environment, Duration patience) {
  auto local = os::Endpoint::local_end_of(socket);
  auto remote = os::Endpoint::remote_end_of(socket);
  if (const auto ssh = words(environment.get("SSH_CONNECTION").value_or("")); !local && ssh.size() == 4) {
    remote = os::Endpoint::from_address(ssh[0], parse_integer<uint16_t>(ssh[1]).value_or(0));
    local = os::Endpoint::from_address(ssh[2], parse_integer<uint16_t>(ssh[3]).value_or(0));
  }
  const auto connection = local && remote ? os::find_tcp_socket(*local, *remote) : std::nullopt;
  return connection ? std::optional(connection->is_established && !connection->is_retransmitting &&
                                    connection->unanswered_for <= patience)
                    : std::nullopt;
}

bool WelcomeTimeout::is_cut_off() {
  constexpr int kMaxDoubts = 5;
  constexpr int kMaxDoubtsUnseen = 20;
  const std::optional<bool> is_sound = is_carrier_sound(-1, os::own_environment());
  doubts_ = is_sound.value_or(false) ? 0 : doubts_ + 1;
  if (is_sound)
    os::write_some(STDERR_FILENO, "\n");  // something to acknowledge, which the parent passes over
  return doubts_ >= (is_sound ? kMaxDoubts : kMaxDoubtsUnseen);
}

}  // namespace rankrun::links
