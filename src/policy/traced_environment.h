// An environment that remembers who changed what.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "policy/policy.h"

namespace rankrun::policy {

// Not for kCompute or kForward, which become kSet when a rule is evaluated.
void apply_change(Environment& environment, const Change& change);

class TracedEnvironment {
 public:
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
  std::vector<plan::Step> steps_of(std::string_view name) const;
  // The last entry that changed `name`, or null if it has never had a value.
  const Entry* author_of(std::string_view name);

 private:
  void enter(Entry entry);
  std::span<const size_t> account_of(std::string_view name) const;
  // The starting value is entered only when something touches it.
  void open_account(std::string_view name);

  Environment environment_;
  std::string origin_;
  std::vector<Entry> entries_;
  std::map<std::string, std::vector<size_t>, std::less<>> accounts_;  // where each name's entries are
};

}  // namespace rankrun::policy
