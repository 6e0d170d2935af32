#include "policy/traced_environment.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "policy/rule_reader.h"

namespace rankrun::policy {
namespace {

// Adds to a list such as PATH. An entry that is there already moves, so that nested launches do not lengthen
// it.
std::string extended_path(std::string_view list, std::string_view addition, bool at_front) {
  auto added = split(addition, ':');
  std::erase(added, "");  // an empty entry would mean the current directory
  std::vector<std::string_view> entries;
  if (!list.empty()) entries = split(list, ':');
  for (const std::string_view entry : added) std::erase(entries, entry);
  entries.insert(at_front ? entries.begin() : entries.end(), added.begin(), added.end());
  return join(entries, ":");
}

bool is_pattern(std::string_view name) { return name.find('*') != std::string_view::npos; }

std::optional<std::string> owned_value(const Environment& environment, std::string_view name) {
  const auto value = environment.get(name);
  return value ? std::optional<std::string>(*value) : std::nullopt;
}

}  // namespace

void apply_change(Environment& environment, const Change& change) {
  using enum Change::Kind;
  if (change.kind == kUnset && !is_pattern(change.name)) {
    environment.unset(change.name);
  } else if (change.kind == kUnset) {
    environment.unset_if([&](std::string_view name) { return matches(change.name, name); });
  } else if (change.kind == kDefault) {
    environment.set_default(change.name, change.value);
  } else if (change.kind == kPrepend || change.kind == kAppend) {
    environment.set(change.name, extended_path(environment.get(change.name).value_or(""), change.value,
                                               change.kind == kPrepend));
  } else {
    environment.set(change.name, change.value);
  }
}

void TracedEnvironment::record(Entry entry) {
  positions_[entry.name].push_back(entries_.size());
  entries_.push_back(std::move(entry));
}

std::span<const size_t> TracedEnvironment::positions_of(std::string_view name) const {
  const auto found = positions_.find(name);
  return found == positions_.end() ? std::span<const size_t>() : found->second;
}

void TracedEnvironment::record_starting_value(std::string_view name) {
  auto value = owned_value(environment_, name);
  if (value && positions_of(name).empty())
    record({std::string(name), Layer::kCaller, {origin_, "has", std::move(value)}});
}

void TracedEnvironment::apply(const Change& change, Layer layer, std::string_view note) {
  std::vector<std::string> names;
  if (change.kind == Change::Kind::kUnset && is_pattern(change.name)) {
    for (const std::string& entry : environment_.entries()) {
      if (matches(change.name, Environment::name_of(entry))) names.emplace_back(Environment::name_of(entry));
    }
  } else if (change.kind != Change::Kind::kUnset || environment_.has(change.name)) {
    names.push_back(change.name);
  }
  std::string action(change_key(change.kind));
  if (change.kind == Change::Kind::kDefault && environment_.has(change.name)) action = "default not needed";
  action += note;
  for (const std::string& name : names) record_starting_value(name);
  apply_change(environment_, change);
  for (const std::string& name : names)
    record({name, layer, {change.origin, action, owned_value(environment_, name)}});
}

void TracedEnvironment::become(const Environment& after, std::string_view origin, Layer layer) {
  if (after == environment_) return;
  const auto note_change = [&](std::string_view name) {
    record_starting_value(name);
    record({std::string(name),
            layer,
            {std::string(origin), after.has(name) ? "set" : "unset", owned_value(after, name)}});
  };
  for (const std::string& entry : after.entries()) {
    const std::string_view name = Environment::name_of(entry);
    if (after.get(name) != environment_.get(name)) note_change(name);
  }
  for (const std::string& entry : environment_.entries()) {
    const std::string_view name = Environment::name_of(entry);
    if (environment_.has(name) && !after.has(name)) note_change(name);
  }
  environment_ = after;
}

std::vector<plan::Step> TracedEnvironment::steps_of(std::string_view name) const {
  std::vector<plan::Step> steps;
  for (const size_t position : positions_of(name)) steps.push_back(entries_[position].step);
  if (steps.empty() && environment_.has(name))
    steps.push_back({origin_, "has", owned_value(environment_, name)});
  return steps;
}

const TracedEnvironment::Entry* TracedEnvironment::author_of(std::string_view name) {
  record_starting_value(name);
  const Entry* author = nullptr;
  for (const size_t position : positions_of(name)) {
    const Entry& entry = entries_[position];
    if (author == nullptr || author->step.value != entry.step.value) author = &entry;
  }
  return author;
}

}  // namespace rankrun::policy
