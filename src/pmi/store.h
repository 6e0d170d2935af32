// A host's copy of the job's PMI key-value space. Gets are answered from it alone. At a barrier, Server sends
// each host's news() to the others, which merge() them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

namespace rankrun::pmi {

class Store {
 public:
  // Visible on this host at once, and on the others after the next fence.
  void put(std::string_view key, std::string_view value);
  // Never sent to other hosts.
  void put_here(std::string_view key, std::string_view value);
  std::optional<std::string_view> get(std::string_view key) const;

  // The keys that have been put since the last take_news(), each with its latest value. Such strings can be
  // concatenated.
  std::string news() const;
  std::string take_news();
  bool has_news() const { return !news_.empty(); }
  void merge(std::string_view news);

 private:
  struct Hash {
    using is_transparent = void;
    size_t operator()(std::string_view key) const { return std::hash<std::string_view>{}(key); }
  };

  using Values = std::unordered_map<std::string, std::string, Hash, std::equal_to<>>;

  Values values_;
  Values news_;
};

}  // namespace rankrun::pmi
