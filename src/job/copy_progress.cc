#include "job/copy_progress.h"

#include <algorithm>

namespace rankrun::job {

std::optional<wire::CopyTaken> CopyProgress::add(LinkId link, wire::CopyTaken report) {
  links_[link] = std::move(report);
  wire::CopyTaken sum{.steps = wire::CopyTaken::kFailed};
  for (const auto& [id, each] : links_) sum.steps = std::min(sum.steps, each.steps);
  size_t slowest_links = 0;
  for (const auto& [id, each] : links_) {
    sum.wanted.add(each.wanted);
    sum.has_failed |= each.has_failed;
    if (each.steps != sum.steps) continue;
    sum.slowest.add(each.slowest);
    ++slowest_links;
  }
  // One host that holds up all others is news too, so that it can be named.
  const bool is_news = sum.steps > told_.steps || (slowest_links == 1 && sum.slowest != told_.slowest);
  if (!is_news) return std::nullopt;
  told_ = sum;
  return sum;
}

}  // namespace rankrun::job
