#include "pmi/store.h"

#include <cstdint>
#include <cstring>

namespace rankrun::pmi {
namespace {

void append_sized(std::string& news, std::string_view text) {
  const auto size = static_cast<uint32_t>(text.size());
  news.append(reinterpret_cast<const char*>(&size), sizeof size).append(text);
}

std::string_view take_sized(std::string_view& news) {
  uint32_t size = 0;
  news.remove_prefix(news.copy(reinterpret_cast<char*>(&size), sizeof size));
  const std::string_view text = news.substr(0, size);
  news.remove_prefix(text.size());
  return text;
}

}  // namespace

void Store::put(std::string_view key, std::string_view value) {
  put_here(key, value);
  news_.insert_or_assign(std::string(key), std::string(value));
}

std::string Store::news() const {
  std::string packed;
  for (const auto& [key, value] : news_) {
    append_sized(packed, key);
    append_sized(packed, value);
  }
  return packed;
}

std::string Store::take_news() {
  std::string packed = news();
  news_.clear();
  return packed;
}

void Store::put_here(std::string_view key, std::string_view value) {
  values_.insert_or_assign(std::string(key), std::string(value));
}

std::optional<std::string_view> Store::get(std::string_view key) const {
  const auto found = values_.find(key);
  if (found == values_.end()) return std::nullopt;
  return found->second;
}

void Store::merge(std::string_view news) {
  while (!news.empty()) {
    const std::string_view key = take_sized(news);
    put_here(key, take_sized(news));
  }
}

}  // namespace rankrun::pmi
