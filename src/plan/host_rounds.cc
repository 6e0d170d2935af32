#include "plan/host_rounds.h"

#include <algorithm>

namespace rankrun::plan {

std::vector<HostTurn> round_of_turns(const std::vector<HostTurn>& mentions, const RoundRules& rules,
                                     std::optional<uint32_t> per_turn) {
  using enum RoundRules::Repeats;
  std::vector<HostTurn> turns;
  for (const HostTurn& mention : mentions) {
    const bool is_repeat = !turns.empty() && turns.back().name == mention.name;
    if (!is_repeat || rules.repeats == kOwnTurn) {
      turns.push_back(mention);
    } else if (rules.repeats == kAddUp) {
      turns.back().ranks += mention.ranks;
    }
  }
  for (HostTurn& turn : turns) turn.ranks = per_turn.value_or(turn.ranks);
  std::erase_if(turns, [](const HostTurn& turn) { return turn.ranks == 0; });
  if (rules.order == RoundRules::Order::kFewestFirst)
    std::ranges::stable_sort(turns, std::less(), &HostTurn::ranks);
  if (rules.order == RoundRules::Order::kMostFirst)
    std::ranges::stable_sort(turns, std::greater(), &HostTurn::ranks);
  return turns;
}

uint64_t ranks_in(const std::vector<HostTurn>& turns) {
  uint64_t total = 0;
  for (const HostTurn& turn : turns) total += turn.ranks;
  return total;
}

}  // namespace rankrun::plan
