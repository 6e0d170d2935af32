// How an mpiexec deals ranks to hosts: it makes one round of turns from the user's list, or from the
// allocation, and goes through that round again and again. The launchers differ in what a count or a repeated
// name in the list means, which RoundRules says.
//
// The front end calls round_of_turns(), and hands the result to place() as Mapping::turns.
#pragma once

#include <optional>
#include <vector>

#include "plan/hosts.h"
#include "plan/level.h"

namespace rankrun::plan {

struct RoundRules {
  // What becomes of a host that is named again on the very next line.
  enum class Repeats : uint8_t { kAddUp, kDropped, kOwnTurn };
  enum class Order : uint8_t { kAsListed, kFewestFirst, kMostFirst };

  Repeats repeats = Repeats::kAddUp;
  Order order = Order::kAsListed;
  // The front end counts these on the launch host. Unless ranks per host are given, every turn has a rank for
  // each `unit`. The launch host has one for each `lone_host_unit` if no host is listed or allocated.
  Level unit = Level::kNone;
  Level lone_host_unit = Level::kNone;
};

// `mentions` has each host as often as it is listed. `per_turn` replaces every turn's count.
std::vector<HostTurn> round_of_turns(const std::vector<HostTurn>& mentions, const RoundRules& rules,
                                     std::optional<uint32_t> per_turn);

uint64_t ranks_in(const std::vector<HostTurn>& turns);

}  // namespace rankrun::plan
