#include "frontend/explanation.h"

#include <algorithm>

#include "policy/stories.h"

namespace rankrun::frontend {
namespace {

// Of a variable that was not asked for by name. Of the ranks' own numbers, one is enough.
constexpr size_t kMostStoriesShown = 4;

struct Audience {
  IdSet hosts;
  IdSet ranks;
};

using Telling = std::pair<const plan::Story*, const Audience*>;

std::string audience_text(const Telling& telling, const LaunchPlan& launch) {
  const auto& [story, audience] = telling;
  const std::string hosts = launch.names.fold(audience->hosts);
  if (story->of_agent) return format("in the agent on {}", hosts);
  size_t all_ranks = 0;
  for (const HostId host : audience->hosts.ids()) all_ranks += launch.spec->layout.ranks_on(host).size();
  if (audience->ranks.size() == all_ranks) return "on " + hosts;
  return format("on {}, {} {}", hosts, audience->ranks.size() == 1 ? "rank" : "ranks",
                audience->ranks.text());
}

}  // namespace

std::string explanation_text(const cli::Request& request, const LaunchPlan& launch,
                             const std::map<HostId, wire::Findings>& findings) {
  std::map<plan::Story, Audience> audiences;
  for (const auto& [host, found] : findings) {
    for (const auto& [story, ranks] : found.policy.stories) {
      audiences[story].hosts.add(host);
      audiences[story].ranks.add(ranks);
    }
  }
  std::map<std::string, std::vector<Telling>> by_name;
  for (const auto& [story, audience] : audiences) by_name[story.name].emplace_back(&story, &audience);

  std::string text;
  for (auto& [name, tellings] : by_name) {
    std::ranges::sort(tellings, {}, [](const Telling& telling) {
      return std::pair(telling.first->of_agent, telling.second->ranks.first());
    });
    const bool is_named = std::ranges::count(request.policy.explained, name) > 0;
    const auto& steps = tellings.front().first->steps;
    const bool is_identity = !steps.empty() && steps.back().origin == policy::kIdentityOrigin;
    const size_t shown =
        is_named ? tellings.size() : std::min(tellings.size(), is_identity ? 1 : kMostStoriesShown);
    for (const Telling& telling : std::span(tellings).first(shown))
      text += policy::story_text(*telling.first, audience_text(telling, launch));
    if (shown < tellings.size())
      text += format("{0} has {1} more: see --explain {0}\n", printable(name), tellings.size() - shown);
  }
  return text.empty() ? format("Nothing matches {}.\n", printable(join(request.policy.explained, ", ")))
                      : text;
}

}  // namespace rankrun::frontend
