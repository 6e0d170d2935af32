#include "starters/counts.h"

#include <algorithm>

#include "base/host_list.h"
#include "base/text.h"
#include "plan/layout.h"

namespace rankrun::starters {

Result<uint32_t> parse_slots(std::string_view text) {
  const auto slots = parse_integer<uint32_t>(trim(text));
  if (!slots || *slots == 0 || *slots > plan::kMaxRanks)
    return fail(format("{} is not a count from 1 to {}", in_quotes(text), plan::kMaxRanks));
  return *slots;
}

Result<std::vector<uint32_t>> parse_repeated_counts(std::string_view text) {
  std::vector<uint32_t> counts;
  for (const std::string_view item : split(trim(text), ',')) {
    const size_t open = item.find("(x");
    RANKRUN_ASSIGN(const uint32_t count, parse_slots(item.ends_with(')') ? item.substr(0, open) : item));
    RANKRUN_ASSIGN(const uint32_t repeats, open == std::string_view::npos
                                               ? 1
                                               : parse_slots(item.substr(open + 2, item.size() - open - 3)));
    if (counts.size() + repeats > kMaxHosts) return fail(format("it counts more than {} nodes", kMaxHosts));
    counts.insert(counts.end(), repeats, count);
  }
  return counts;
}

std::map<std::string, uint32_t> slurm_cpu_counts(const std::vector<std::string>& nodes,
                                                 std::string_view text) {
  const std::vector<uint32_t> counts = parse_repeated_counts(text).value_or(std::vector<uint32_t>());
  std::map<std::string, uint32_t> by_node;
  for (size_t i = 0; i < std::min(nodes.size(), counts.size()); ++i) by_node[nodes[i]] = counts[i];
  return by_node;
}

}  // namespace rankrun::starters
