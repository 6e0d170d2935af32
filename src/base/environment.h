// A process environment as a value. Entries keep their order and their bytes, odd ones included.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rankrun {

class Environment {
 public:
  Environment() = default;
  explicit Environment(std::vector<std::string> entries) : entries_(std::move(entries)) {}

  static std::string_view name_of(std::string_view entry) { return entry.substr(0, entry.find('=')); }

  std::optional<std::string_view> get(std::string_view name) const;
  bool has(std::string_view name) const { return get(name).has_value(); }
  void set(std::string_view name, std::string_view value);
  void set_default(std::string_view name, std::string_view value);
  void unset(std::string_view name);
  void unset_if(const std::function<bool(std::string_view name)>& unwanted);

  // Each "NAME=value".
  const std::vector<std::string>& entries() const { return entries_; }

  bool operator==(const Environment&) const = default;
  void serialize(auto& archive) { archive(entries_); }

 private:
  std::vector<std::string> entries_;
};

}  // namespace rankrun
