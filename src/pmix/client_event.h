// What FenceDetector reads in a PMIx client's traffic. libpmix itself tells its host none of this.
#pragma once

#include <cstdint>
#include <optional>

#include "base/id_set.h"
#include "base/text.h"

namespace rankrun::pmix {

struct ClientEvent {
  enum class Kind : uint8_t {
    kFence,       // it waits for `ranks` in a fence, connect, disconnect or the making of a group
    kGet,         // it waits for a value of the one rank in `ranks`
    kAnswered,    // the fence or get with this `request_id` has succeeded
    kRefused,     // or has failed
    kCommitted,   // its values can be read from now on
    kUnreadable,  // its requests have an unknown form, so nothing more will be told of it
  };
  Kind kind = Kind::kFence;
  Rank rank = 0;
  uint32_t request_id = 0;
  IdSet ranks;                      // of the client's own job; none if a fence names its members otherwise
  std::optional<Duration> timeout;  // of a get

  void serialize(auto& archive) { archive(kind, rank, request_id, ranks, timeout); }
};

}  // namespace rankrun::pmix
