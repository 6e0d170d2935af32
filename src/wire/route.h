// How a message travels through the tree of agents. Each message names its route as `kRoute`, and
// job::JobRelay moves it by that alone.
#pragma once

#include <cstdint>

namespace rankrun::wire {

enum class Route : uint8_t {
  kTree,         // about the tree or a pool, and no part of a job
  kBroadcast,    // down to every host of the job
  kToReaders,    // down to the hosts whose ranks read stdin
  kToHost,       // from anywhere to the host `to`
  kUp,           // to the front end
  kUpOnce,       // the same, but each agent passes on only the first
  kToMembers,    // by way of the root to the hosts of its `barrier`; a repeat of its `round` is dropped
  kGathered,     // up, joined on the way with the parts of the other hosts of its `ranks`; then down to those
  kOnCredit,     // up, in order, as fast as credit comes back
  kOneLinkDown,  // to the next agent, or from an agent to its own ranks
};

template <class T>
inline constexpr Route kRouteOf = T::kRoute;

constexpr bool ends_at_host(Route route) {
  using enum Route;
  return route == kBroadcast || route == kToReaders || route == kToHost || route == kToMembers ||
         route == kGathered || route == kOneLinkDown;
}

constexpr bool ends_at_front_end(Route route) {
  using enum Route;
  return route == kUp || route == kUpOnce || route == kOnCredit;
}

// Each end visits its messages under one of these conditions, so a message without a handler does not
// compile.
template <class T>
inline constexpr bool kEndsAtHost = ends_at_host(kRouteOf<T>);
template <class T>
inline constexpr bool kEndsAtFrontEnd = ends_at_front_end(kRouteOf<T>);

}  // namespace rankrun::wire
