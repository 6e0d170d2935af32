// A set of ranks, hosts or CPUs, stored as ranges so that a million consecutive ids cost eight bytes. The
// cost of an operation follows the number of ranges, except for ids(), divide() and listed(), which visit
// every member.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rankrun {

using Rank = uint32_t;    // a process's position in its job, from 0
using HostId = uint32_t;  // a host's position among the hosts of the tree

class IdSet {
 public:
  struct Range {
    uint32_t begin = 0;
    uint32_t end = 0;  // one past the last

    auto operator<=>(const Range&) const = default;
    void serialize(auto& archive) { archive(begin, end); }
  };

  static IdSet of(uint32_t id) { return between(id, id + 1); }
  // From `begin` up to, but without, `end`.
  static IdSet between(uint32_t begin, uint32_t end);

  void add(uint32_t id) { add(Range{id, id + 1}); }
  void add(Range range);
  void add(const IdSet& other);
  void remove(uint32_t id) { remove(Range{id, id + 1}); }
  void remove(Range range);
  void remove(const IdSet& other);

  bool empty() const { return ranges_.empty(); }
  size_t size() const;
  // The smallest member. The set must not be empty.
  uint32_t first() const { return ranges_.front().begin; }
  bool contains(uint32_t id) const { return overlaps(Range{id, id + 1}); }
  bool overlaps(const IdSet& other) const;
  // The intersection.
  IdSet common(const IdSet& other) const;
  // How many members are smaller than `id`.
  uint32_t position(uint32_t id) const;
  const std::vector<Range>& ranges() const { return ranges_; }
  // In ascending order.
  std::vector<uint32_t> ids() const;

  // At most `count` parts of nearly equal size, in order.
  std::vector<IdSet> divide(size_t count) const;

  // As ranges: "0-3,7".
  std::string text() const;
  // Reads what text() writes, in any order. None if it is malformed or empty, or has an id above INT32_MAX.
  static std::optional<IdSet> from_text(std::string_view text);
  // With every member written out: "0,1,2,3,7".
  std::string listed() const;

  auto operator<=>(const IdSet&) const = default;
  void serialize(auto& archive) { archive(ranges_); }

 private:
  bool overlaps(Range range) const;

  std::vector<Range> ranges_;  // ascending; none is empty or touches the next
};

}  // namespace rankrun
