// A process's environment variables as a value, which can be copied, edited and sent to another host without
// touching this process's own.
//
// Entries keep their bytes, odd ones included: one without '=', or a name that occurs twice. They keep their
// order too, except that set() moves its variable to the end, and that a large environment fills a gap with
// its last entry.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace rankrun {

class Environment {
 public:
  Environment() = default;
  explicit Environment(std::vector<std::string> entries) : entries_(std::move(entries)) { index(); }

  // The part of "NAME=value" before the first '='.
  static std::string_view name_of(std::string_view entry) { return entry.substr(0, entry.find('=')); }

  // The view is valid until the next change. Of two entries with one name, the first counts, as for getenv.
  std::optional<std::string_view> get(std::string_view name) const;
  bool has(std::string_view name) const { return get(name).has_value(); }
  void set(std::string_view name, std::string_view value);
  // Leaves a variable that is already set, even to an empty value.
  void set_default(std::string_view name, std::string_view value);
  void unset(std::string_view name);
  void unset_if(const std::function<bool(std::string_view name)>& unwanted);

  // Each "NAME=value".
  const std::vector<std::string>& entries() const { return entries_; }

  bool operator==(const Environment& other) const { return entries_ == other.entries_; }
  void save(auto& archive) const { archive(entries_); }
  void load(auto& archive) {
    archive(entries_);
    index();
  }

 private:
  struct NameHash {
    using is_transparent = void;
    size_t operator()(std::string_view name) const { return std::hash<std::string_view>{}(name); }
  };

  // Rebuilds `positions_`.
  void index();

  std::vector<std::string> entries_;
  // Where each name is in `entries_`, so that a pass over all variables is not quadratic. Empty for an
  // environment of the usual size, which is quicker to search than to index, and for one that has a name
  // twice.
  std::unordered_map<std::string, size_t, NameHash, std::equal_to<>> positions_;
};

}  // namespace rankrun
