#include "base/host_list.h"

#include <algorithm>
#include <cstdint>
#include <optional>

#include "base/text.h"

namespace rankrun {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr size_t kMaxDigits = 18;

std::string padded(uint64_t number, size_t width) { return format("{:0{}}", number, width); }

tl::unexpected<Error> too_many_hosts() { return fail(format("more than {} hosts are listed", kMaxHosts)); }

// The numbers that "01-03,7" stands for.
Result<std::vector<std::string>> expand_numbers(std::string_view group) {
  std::vector<std::string> numbers;
  for (const std::string_view item : split(group, ',')) {
    const auto range = parse_range(item);
    if (!range || range->width > kMaxDigits) {
      return fail(format("{} is not a number or a range", in_quotes(item)),
                  "Write ranges as in n[01-16,20].");
    }
    if (range->runs_backwards()) return fail(format("the range {} runs backwards", in_quotes(item)));
    const uint64_t last_offset = range->high - range->low;
    if (last_offset >= kMaxHosts - numbers.size()) return too_many_hosts();
    for (uint64_t offset = 0; offset <= last_offset; ++offset)
      numbers.push_back(padded(range->low + offset, range->width));
  }
  return numbers;
}

// One bracketed group, with the text in front of it.
struct NumberGroup {
  std::string_view prefix;
  std::vector<std::string> numbers;
};

// Appends the names that one item stands for: each combination of its groups' numbers, as in "r[1-2]n[1-4]".
Result<> expand_item(std::string_view item, std::vector<std::string>& names) {
  std::vector<NumberGroup> groups;
  size_t count = 1;
  size_t length = 0;  // of the longest name, up to `rest`
  std::string_view rest = item;
  while (length <= kMaxHostName) {
    const size_t open = rest.find_first_of("[]");
    if (open == std::string_view::npos) break;
    const size_t close = rest.find_first_of("[]", open + 1);
    if (rest[open] != '[' || close == std::string_view::npos || rest[close] != ']') {
      return fail(format("the brackets in {} do not pair up", in_quotes(item)),
                  "Write ranges as in n[01-16,20].");
    }
    RANKRUN_ASSIGN(auto numbers, expand_numbers(rest.substr(open + 1, close - open - 1)));
    count *= numbers.size();
    if (count > kMaxHosts) return too_many_hosts();
    const auto size_of = [](const std::string& text) { return text.size(); };
    length += open + std::ranges::max(numbers, {}, size_of).size();
    groups.push_back({rest.substr(0, open), std::move(numbers)});
    rest.remove_prefix(close + 1);
  }
  if (length + rest.size() > kMaxHostName) {
    return fail(format("the host name {} is longer than {} characters", in_quotes(item), kMaxHostName));
  }
  if (names.size() + count > kMaxHosts) return too_many_hosts();

  for (size_t index = 0; index < count; ++index) {
    std::string name;
    // Slurm's order: the last group changes fastest, then the others from the first on.
    size_t leading = groups.empty() ? 0 : index / groups.back().numbers.size();
    for (const NumberGroup& group : groups) {
      name += group.prefix;
      const size_t counter = &group == &groups.back() ? index : leading;
      name += group.numbers[counter % group.numbers.size()];
      leading /= group.numbers.size();
    }
    names.push_back(name.append(rest));
  }
  return {};
}

// A name around its last number: "n", "07", "-ib".
struct NumberedName {
  std::string_view prefix, digits, suffix;
};

// None for a name that is not to be folded: it has no number or too long a one, or a ':' as an IPv6 address
// has.
std::optional<NumberedName> numbered(std::string_view name) {
  const size_t last = name.find_last_of(kDigits);
  if (last == std::string_view::npos || name.find(':') != std::string_view::npos) return std::nullopt;
  const size_t first = name.find_last_not_of(kDigits, last) + 1;
  if (last - first >= kMaxDigits) return std::nullopt;
  return NumberedName{name.substr(0, first), name.substr(first, last + 1 - first), name.substr(last + 1)};
}

// "01", "02", "03", "7" become "01-03,7".
std::string fold_numbers(const std::vector<std::string_view>& numbers) {
  std::vector<std::string> ranges;
  for (size_t first = 0; first < numbers.size();) {
    const uint64_t low = *parse_integer<uint64_t>(numbers[first]);
    size_t count = 1;
    while (first + count < numbers.size() &&
           numbers[first + count] == padded(low + count, numbers[first].size())) {
      ++count;
    }
    ranges.push_back(count == 1 ? std::string(numbers[first])
                                : format("{}-{}", numbers[first], numbers[first + count - 1]));
    first += count;
  }
  return join(ranges, ",");
}

}  // namespace

std::vector<std::string_view> split_host_list(std::string_view list) {
  std::vector<std::string_view> items;
  bool in_brackets = false;
  size_t start = 0;
  for (size_t i = 0; i <= list.size(); ++i) {
    if (i == list.size() || (!in_brackets && (list[i] == ',' || trim(list.substr(i, 1)).empty()))) {
      if (i > start) items.push_back(list.substr(start, i - start));
      start = i + 1;
    } else if (list[i] == '[' || list[i] == ']') {
      in_brackets = list[i] == '[';
    }
  }
  return items;
}

Result<std::vector<std::string>> expand_host_list(std::string_view list) {
  std::vector<std::string> names;
  for (const std::string_view item : split_host_list(list)) {
    RANKRUN_TRY(expand_item(item, names));
  }
  return names;
}

std::string fold_host_list(const std::vector<std::string>& names) {
  std::vector<std::string> items;
  for (size_t first = 0; first < names.size();) {
    const auto shape = numbered(names[first]);
    std::vector<std::string_view> numbers;
    for (size_t i = first; shape && i < names.size(); ++i) {
      const auto other = numbered(names[i]);
      if (!other || other->prefix != shape->prefix || other->suffix != shape->suffix) break;
      numbers.push_back(other->digits);
    }
    items.push_back(numbers.size() < 2
                        ? names[first]
                        : format("{}[{}]{}", shape->prefix, fold_numbers(numbers), shape->suffix));
    first += std::max<size_t>(numbers.size(), 1);
  }
  return join(items, ",");
}

}  // namespace rankrun
