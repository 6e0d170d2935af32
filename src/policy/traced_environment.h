// An environment that remembers who changed what, for --explain and for the warning about a locked variable.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "policy/policy.h"

namespace rankrun::policy {

// Makes one change, with no record. A kCompute or kForward must have its value already, and acts as kSet.
void apply_change(Environment& environment, const Change& change);

// Start it from an environment, and make every change through apply() or become(). environment() is then the
// result, and steps_of() tells how a variable came by its value.
class TracedEnvironment {
 public:
  // One step in the history of one variable.
  struct Entry {
    std::string name;
    Layer layer = Layer::kCaller;
    plan::Step step;
  };

  // `origin` is where the first values came from.
  TracedEnvironment(Environment start, std::string origin)
      : environment_(std::move(start)), origin_(std::move(origin)) {}

  // `note` follows the action in what --explain shows.
  void apply(const Change& change, Layer layer, std::string_view note = {});
  // Takes on `after`, and puts whatever differs down to `origin`.
  void become(const Environment& after, std::string_view origin, Layer layer);

  const Environment& environment() const { return environment_; }
  const std::vector<Entry>& entries() const { return entries_; }
  // Oldest first. The starting value, if there was one, is a step whose action is "has".
  std::vector<plan::Step> steps_of(std::string_view name) const;
  // The last entry that changed `name`, or null if it has never had a value.
  const Entry* author_of(std::string_view name);

 private:
  void record(Entry entry);
  std::span<const size_t> positions_of(std::string_view name) const;
  // A variable's starting value is recorded only when something first touches it.
  void record_starting_value(std::string_view name);

  Environment environment_;
  std::string origin_;
  std::vector<Entry> entries_;
  std::map<std::string, std::vector<size_t>, std::less<>> positions_;  // where each name's entries are
};

}  // namespace rankrun::policy
