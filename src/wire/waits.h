// The messages by which hosts find a rank that waits for one that has gone. job/wait_book.h has the rule.
#pragma once

#include <cstdint>

#include "base/id_set.h"
#include "wire/route.h"

namespace rankrun::wire {

// Something that each of `ranks` must enter before any may go on. Its first round is 1, and a rank's nth
// entry belongs to round n.
struct Barrier {
  enum class Kind : uint8_t {
    kInit,  // a rank enters it by making contact, and only some libraries wait in it
    kPmiFence,
    kPmiGroup,  // of any tag
    kPmix,      // a fence, connect, disconnect or the making of a group
  };
  Kind kind = Kind::kInit;
  IdSet ranks;

  auto operator<=>(const Barrier&) const = default;
  void serialize(auto& archive) { archive(kind, ranks); }
};

// A rank that has exited, and what it had yet to do for the rank that waits.
struct GoneRank {
  enum class Before : uint8_t {
    kInit,
    kBarrier,
    kValue,
    kUnknown,  // its host has since been lost
  };
  Rank rank = 0;
  HostId host = 0;
  int pid = 0;
  Before before = Before::kInit;

  void serialize(auto& archive) { archive(rank, host, pid, before); }
};

// Some rank has been waiting in this round for a while.
struct RoundAwaited {
  static constexpr Route kRoute = Route::kToMembers;
  Barrier barrier;
  uint32_t round = 0;

  void serialize(auto& archive) { archive(barrier, round); }
};

// The answer, only if a member has gone: neither this round nor a later one can complete.
struct RoundMissed {
  static constexpr Route kRoute = Route::kToMembers;
  Barrier barrier;
  uint32_t round = 0;
  GoneRank gone;

  void serialize(auto& archive) { archive(barrier, round, gone); }
};

// Down: these hosts were lost after all their ranks had exited. That fails only a job that waits for them.
struct FinishedHostsLost {
  static constexpr Route kRoute = Route::kBroadcast;
  IdSet hosts;

  void serialize(auto& archive) { archive(hosts); }
};

}  // namespace rankrun::wire
