#include "base/environment.h"

namespace rankrun {
namespace {

bool defines(std::string_view entry, std::string_view name) {
  return entry.size() > name.size() && entry[name.size()] == '=' && entry.starts_with(name);
}

}  // namespace

std::optional<std::string_view> Environment::get(std::string_view name) const {
  for (const std::string_view entry : entries_) {
    if (defines(entry, name)) return entry.substr(name.size() + 1);
  }
  return std::nullopt;
}

void Environment::set(std::string_view name, std::string_view value) {
  // Built first, because either view may point into the entry that is replaced.
  std::string entry = std::string(name).append("=").append(value);
  unset(name_of(entry));
  entries_.push_back(std::move(entry));
}

void Environment::set_default(std::string_view name, std::string_view value) {
  if (!has(name)) set(name, value);
}

void Environment::unset(std::string_view name) {
  std::erase_if(entries_, [&](const std::string& entry) { return defines(entry, name); });
}

void Environment::unset_if(const std::function<bool(std::string_view)>& unwanted) {
  std::erase_if(entries_, [&](const std::string& entry) { return unwanted(name_of(entry)); });
}

}  // namespace rankrun
