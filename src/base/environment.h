// A process environment as a value. Entries keep their bytes, odd ones included. They keep their order too,
// except that a large environment fills a gap with its last entry.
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

  static std::string_view name_of(std::string_view entry) { return entry.substr(0, entry.find('=')); }

  std::optional<std::string_view> get(std::string_view name) const;
  bool has(std::string_view name) const { return get(name).has_value(); }
  void set(std::string_view name, std::string_view value);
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

  void index();

  std::vector<std::string> entries_;
  // So that a pass over all variables is not quadratic. Empty for an environment of the usual size, which is
  // quicker to search than to index, and for one that has a name twice.
  std::unordered_map<std::string, size_t, NameHash, std::equal_to<>> positions_;
};

}  // namespace rankrun
