// A set of ranks or hosts, stored as ranges so that a million consecutive ids cost eight bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rankrun {

using Rank = uint32_t;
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
  static IdSet between(uint32_t begin, uint32_t end);

  void add(uint32_t id) { add(Range{id, id + 1}); }
  void add(Range range);
  void add(const IdSet& other);
  void remove(uint32_t id) { remove(Range{id, id + 1}); }
  void remove(Range range);
  void remove(const IdSet& other);

  bool empty() const { return ranges_.empty(); }
  size_t size() const;
  uint32_t first() const { return ranges_.front().begin; }
  bool contains(uint32_t id) const { return overlaps(Range{id, id + 1}); }
  bool overlaps(const IdSet& other) const;
  IdSet common(const IdSet& other) const;
  // How many members are smaller than `id`.
  uint32_t position(uint32_t id) const;
  const std::vector<Range>& ranges() const { return ranges_; }
  std::vector<uint32_t> ids() const;

  // At most `count` parts of nearly equal size, in order.
  std::vector<IdSet> divide(size_t count) const;

  // "0-3,7".
  std::string text() const;
  static std::optional<IdSet> from_text(std::string_view text);
  // "0,1,2,3,7".
  std::string listed() const;

  auto operator<=>(const IdSet&) const = default;
  void serialize(auto& archive) { archive(ranges_); }

 private:
  bool overlaps(Range range) const;

  std::vector<Range> ranges_;  // ascending; none is empty or touches the next
};

}  // namespace rankrun
