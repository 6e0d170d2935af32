// How the hosts of a job find each other when the same command is run on each (docs/joining.md).
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace rankrun::plan {

// Not 29500 or 29400, which PyTorch binds on the same host.
inline constexpr uint16_t kUsualJoinPort = 29300;

// Each is absent until the command line or the platform has given it.
struct JoinSettings {
  std::string first_host;  // a name or an address
  uint16_t port = kUsualJoinPort;
  std::optional<uint32_t> host_count;
  std::optional<uint32_t> index;  // of this host
};

}  // namespace rankrun::plan
