// simulate              what a launch costs at 100, 1,000 and 10,000 hosts
// simulate FIRST LAST   the random runs with these seeds (plain, with spawns, in a pool, with restarts), and
// the
//                       promises that each breaks
#include <array>
#include <cstdio>

#include "simulation/scenario.h"

namespace rankrun::simulation {
namespace {

void print(const std::string& text) { std::fputs(text.c_str(), stdout); }

int print_costs() {
  print(format("{} ranks a host pass one fence, with {} bytes from each.\n\n", kCostRanksPerHost,
               kFenceBytesPerRank));
  print(
      "| Hosts | Plan, B | Messages | Of those, at the front end | Fence, kB | All else, kB "
      "| Front end's heap before ranks start, kB | At its peak, kB | Most links | Time on assumed costs, ms "
      "| On measured ones |\n"
      "|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|\n");
  for (const uint32_t hosts : {100, 1'000, 10'000}) {
    const Outcome cost = run(cost_scenario(hosts));
    if (cost.status != 0) return 1;
    print(format("| {} | {} | {} | {} | {} | {} | {} | {} | {} | {} | {} |\n", hosts, cost.plan_bytes,
                 cost.traffic.messages, cost.front_end_traffic.messages, cost.fence_traffic.bytes / 1000,
                 (cost.traffic.bytes - cost.fence_traffic.bytes) / 1000,
                 cost.front_end_heap_before_ranks / 1000, cost.front_end_heap / 1000, cost.most_links,
                 cost.exited_at.count(), run(cost_scenario(hosts, kMeasuredPace)).exited_at.count()));
  }
  return 0;
}

int print_broken_runs(uint64_t first, uint64_t last) {
  size_t failures = 0;
  for (uint64_t seed = first; seed <= last; ++seed) {
    const std::array kinds{std::pair("plain", random_scenario(seed)),
                           std::pair("with spawns", random_spawn_scenario(seed)),
                           std::pair("in a pool", random_pool_scenario(seed)),
                           std::pair("with restarts", random_restart_scenario(seed))};
    for (const auto& [kind, scenario] : kinds) {
      const Outcome outcome = run(scenario);
      const auto broken = broken_promises(scenario, outcome);
      if (broken.empty()) continue;
      ++failures;
      print(format("seed {}, {}: {}\n{}", seed, kind, broken.front(), outcome.said));
    }
  }
  print(format("{} broke a promise\n", counted(failures, "run")));
  return failures == 0 ? 0 : 1;
}

}  // namespace
}  // namespace rankrun::simulation

int main(int count, char** arguments) {
  if (count == 1) return rankrun::simulation::print_costs();
  const auto first = rankrun::parse_integer<uint32_t>(arguments[1]);
  const auto last = rankrun::parse_integer<uint32_t>(arguments[count - 1]);
  if (count <= 3 && first && last) return rankrun::simulation::print_broken_runs(*first, *last);
  std::fputs("usage: simulate [FIRST-SEED [LAST-SEED]]\n", stderr);
  return 2;
}
