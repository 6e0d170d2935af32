// A host's copy of the job's key-value space. Gets are answered from it alone.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

namespace rankrun::pmi {

class Store {
 public:
  // Visible on this host at once, and on the others after the next fence.
  void put(std::string_view key, std::string_view value);
  // Never sent to other hosts.
  void put_here(std::string_view key, std::string_view value);
  std::optional<std::string_view> get(std::string_view key) const;

  // What has been put since the last call. Such strings can be concatenated.
  std::string take_news() { return std::exchange(news_, {}); }
  const std::string& news() const { return news_; }
  void merge(std::string_view news);

 private:
  struct Hash {
    using is_transparent = void;
    size_t operator()(std::string_view key) const { return std::hash<std::string_view>{}(key); }
  };

  std::unordered_map<std::string, std::string, Hash, std::equal_to<>> values_;
  std::string news_;
};

}  // namespace rankrun::pmi
