#include "base/environment.h"

namespace rankrun {
namespace {

constexpr size_t kIndexedFrom = 512;  // entries

bool defines(std::string_view entry, std::string_view name) {
  return entry.size() > name.size() && entry[name.size()] == '=' && entry.starts_with(name);
}

}  // namespace

void Environment::index() {
  positions_.clear();
  if (entries_.size() < kIndexedFrom) return;
  positions_.reserve(entries_.size());
  for (size_t i = 0; i < entries_.size(); ++i) {
    const std::string_view name = name_of(entries_[i]);
    if (!defines(entries_[i], name)) continue;
    const bool is_new = positions_.emplace(name, i).second;
    if (!is_new) {
      positions_.clear();
      return;
    }
  }
}

std::optional<std::string_view> Environment::get(std::string_view name) const {
  if (!positions_.empty()) {
    const auto found = positions_.find(name);
    if (found == positions_.end()) return std::nullopt;
    return std::string_view(entries_[found->second]).substr(name.size() + 1);
  }
  for (const std::string_view entry : entries_) {
    if (defines(entry, name)) return entry.substr(name.size() + 1);
  }
  return std::nullopt;
}

void Environment::set(std::string_view name, std::string_view value) {
  // Built first, because either view may point into the entry that is replaced.
  std::string entry = std::string(name).append("=").append(value);
  unset(name_of(entry));
  if (!positions_.empty()) positions_.emplace(name_of(entry), entries_.size());
  entries_.push_back(std::move(entry));
  if (positions_.empty() && entries_.size() == kIndexedFrom) index();
}

void Environment::set_default(std::string_view name, std::string_view value) {
  if (!has(name)) set(name, value);
}

void Environment::unset(std::string_view name) {
  if (positions_.empty()) {
    std::erase_if(entries_, [&](const std::string& entry) { return defines(entry, name); });
    return;
  }
  const auto found = positions_.find(name);
  if (found == positions_.end()) return;
  // The last entry fills the gap, so that only one position changes.
  const size_t gap = found->second;
  positions_.erase(found);
  std::swap(entries_[gap], entries_.back());
  entries_.pop_back();
  if (gap < entries_.size() && entries_[gap].find('=') != std::string::npos)
    positions_.find(name_of(entries_[gap]))->second = gap;
}

void Environment::unset_if(const std::function<bool(std::string_view)>& unwanted) {
  const size_t removed =
      std::erase_if(entries_, [&](const std::string& entry) { return unwanted(name_of(entry)); });
  if (removed > 0) index();
}

}  // namespace rankrun
