#include "frontend/explanation.h"

#include <algorithm>

#include "policy/provenance.h"

namespace rankrun::frontend {
namespace {

// Of a variable that was not asked for by name. Of the ranks' own numbers, one is enough.
constexpr size_t kMaxProvenancesShown = 4;

struct Audience {
  IdSet hosts;
  IdSet ranks;
};

using ProvenanceOnRanks = std::pair<const plan::Provenance*, const Audience*>;

std::string audience_text(const ProvenanceOnRanks& entry, const LaunchPlan& launch) {
  const auto& [provenance, audience] = entry;
  const std::string hosts = launch.names.fold(audience->hosts);
  if (provenance->of_agent) return format("in the agent on {}", hosts);
  size_t all_ranks = 0;
  for (const HostId host : audience->hosts.ids()) all_ranks += launch.spec->layout.ranks_on(host).size();
  if (audience->ranks.size() == all_ranks) return "on " + hosts;
  return format("on {}, {} {}", hosts, audience->ranks.size() == 1 ? "rank" : "ranks",
                audience->ranks.text());
}

}  // namespace

std::string explanation_text(const cli::Request& request, const LaunchPlan& launch,
                             const std::map<HostId, wire::Findings>& findings) {
  std::map<plan::Provenance, Audience> audiences;
  for (const auto& [host, found] : findings) {
    for (const auto& [provenance, ranks] : found.policy.provenances) {
      audiences[provenance].hosts.add(host);
      audiences[provenance].ranks.add(ranks);
    }
  }
  std::map<std::string, std::vector<ProvenanceOnRanks>> by_name;
  for (const auto& [provenance, audience] : audiences)
    by_name[provenance.name].emplace_back(&provenance, &audience);

  std::string text;
  for (auto& [name, entries] : by_name) {
    std::ranges::sort(entries, {}, [](const ProvenanceOnRanks& entry) {
      return std::pair(entry.first->of_agent, entry.second->ranks.first());
    });
    const bool is_named = std::ranges::count(request.policy.explained, name) > 0;
    const auto& steps = entries.front().first->steps;
    const bool is_identity = !steps.empty() && steps.back().origin == policy::kIdentityOrigin;
    const size_t shown =
        is_named ? entries.size() : std::min(entries.size(), is_identity ? 1 : kMaxProvenancesShown);
    for (const ProvenanceOnRanks& entry : std::span(entries).first(shown))
      text += policy::provenance_text(*entry.first, audience_text(entry, launch));
    if (shown < entries.size())
      text += format("{0} has {1} more: see --explain {0}\n", printable(name), entries.size() - shown);
  }
  return text.empty() ? format("Nothing matches {}.\n", printable(join(request.policy.explained, ", ")))
                      : text;
}

}  // namespace rankrun::frontend
