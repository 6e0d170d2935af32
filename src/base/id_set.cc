#include "base/id_set.h"

#include <algorithm>

#include "base/text.h"

namespace rankrun {

IdSet IdSet::between(uint32_t begin, uint32_t end) {
  IdSet set;
  set.add(Range{begin, end});
  return set;
}

void IdSet::add(Range range) {
  if (range.begin >= range.end) return;
  // The ranges that overlap or adjoin the new one are replaced by their union with it.
  const auto first_touched = std::ranges::lower_bound(ranges_, range.begin, {}, &Range::end);
  const auto after_touched = std::ranges::upper_bound(ranges_, range.end, {}, &Range::begin);
  if (first_touched < after_touched) {
    range = {std::min(range.begin, first_touched->begin), std::max(range.end, std::prev(after_touched)->end)};
  }
  ranges_.insert(ranges_.erase(first_touched, after_touched), range);
}

void IdSet::add(const IdSet& other) {
  for (const Range range : other.ranges_) add(range);
}

void IdSet::remove(Range range) {
  // The ranges that overlap it go, and what stuck out on either side is put back.
  const auto first_hit = std::ranges::upper_bound(ranges_, range.begin, {}, &Range::end);
  const auto after_hit = std::ranges::lower_bound(ranges_, range.end, {}, &Range::begin);
  if (range.begin >= range.end || first_hit >= after_hit) return;
  const Range left{first_hit->begin, range.begin};
  const Range right{range.end, std::prev(after_hit)->end};
  ranges_.erase(first_hit, after_hit);
  add(left);
  add(right);
}

void IdSet::remove(const IdSet& other) {
  for (const Range range : other.ranges_) remove(range);
}

size_t IdSet::size() const {
  size_t total = 0;
  for (const Range range : ranges_) total += range.end - range.begin;
  return total;
}

bool IdSet::overlaps(Range range) const {
  const auto candidate = std::ranges::upper_bound(ranges_, range.begin, {}, &Range::end);
  return candidate != ranges_.end() && candidate->begin < range.end;
}

bool IdSet::overlaps(const IdSet& other) const {
  return std::ranges::any_of(ranges_, [&](Range range) { return other.overlaps(range); });
}

IdSet IdSet::common(const IdSet& other) const {
  IdSet only_here = *this;
  only_here.remove(other);
  IdSet both = *this;
  both.remove(only_here);
  return both;
}

uint32_t IdSet::position(uint32_t id) const {
  uint32_t smaller = 0;
  for (const Range range : ranges_) {
    if (range.begin >= id) break;
    smaller += std::min(range.end, id) - range.begin;
  }
  return smaller;
}

std::vector<uint32_t> IdSet::ids() const {
  std::vector<uint32_t> all;
  all.reserve(size());
  for (const Range range : ranges_) {
    for (uint32_t id = range.begin; id < range.end; ++id) all.push_back(id);
  }
  return all;
}

std::vector<IdSet> IdSet::divide(size_t count) const {
  const std::vector<uint32_t> all = ids();
  std::vector<IdSet> parts(std::min(count, all.size()));
  for (size_t i = 0; i < all.size(); ++i) parts[i * parts.size() / all.size()].add(all[i]);
  return parts;
}

std::string IdSet::text() const {
  std::string folded;
  for (const Range range : ranges_) {
    if (!folded.empty()) folded += ',';
    folded += range.end - range.begin == 1 ? format("{}", range.begin)
                                           : format("{}-{}", range.begin, range.end - 1);
  }
  return folded;
}

std::optional<IdSet> IdSet::from_text(std::string_view text) {
  std::vector<Range> listed;
  for (const std::string_view item : split(text, ',')) {
    const auto range = parse_range(item);
    if (!range || range->runs_backwards() || range->high > INT32_MAX) return std::nullopt;
    listed.push_back({static_cast<uint32_t>(range->low), static_cast<uint32_t>(range->high) + 1});
  }
  std::ranges::sort(listed);  // adding a range moves all that come after it
  IdSet set;
  for (const Range range : listed) set.add(range);
  return set;
}

std::string IdSet::listed() const {
  std::string all;
  for (const uint32_t id : ids()) all.append(all.empty() ? "" : ",").append(std::to_string(id));
  return all;
}

}  // namespace rankrun
