// The levels of a host's topology, by which ranks are counted, spread and bound.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace rankrun::plan {

// Those after kCore can hold several cores. Those after kSocket have names only in other launchers' options,
// and a request that uses one must set BindingRequest::needs_all_levels.
enum class Level : uint8_t { kNone, kThread, kCore, kL3, kNuma, kSocket, kL1, kL2, kDie, kMachine };

// What --bind takes.
inline constexpr auto kLevelNames =
    std::to_array<std::string_view>({"none", "thread", "core", "l3", "numa", "socket"});

inline std::string_view name_of(Level level) {
  constexpr auto kOthers = std::to_array<std::string_view>({"l1", "l2", "die", "machine"});
  const auto index = static_cast<size_t>(level);
  return index < kLevelNames.size() ? kLevelNames[index] : kOthers[index - kLevelNames.size()];
}

}  // namespace rankrun::plan
