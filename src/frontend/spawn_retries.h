// Lets a spawn that finds too few slots free try again for a few seconds.
//
// A parent cannot know when children that it has disconnected from have exited, so a program that spawns
// again at once would find their slots still taken. A Tree calls try_later() in place of refusing such a
// spawn.
#pragma once

#include <map>

#include "os/loop.h"
#include "wire/messages.h"

namespace rankrun::frontend {

class SpawnRetries {
 public:
  explicit SpawnRetries(os::Loop& loop) : timer_(loop, [this] { run_due(); }) {}

  // A spawn has been given slots, which may therefore come free.
  void note_granted(wire::JobKey key) {
    has_granted_any_ = true;
    deadlines_.erase(key);
  }

  // Returns false, and drops `attempt`, if there is no hope or the spawn has waited long enough.
  bool try_later(wire::JobKey key, os::Task attempt) {
    if (!has_granted_any_) return false;
    const Instant deadline = deadlines_.try_emplace(key, os::now() + kPatience).first->second;
    if (os::now() >= deadline) {
      deadlines_.erase(key);
      return false;
    }
    due_.push_back(std::move(attempt));
    if (!timer_.is_running()) timer_.start(kPause);
    return true;
  }

  // The launch is ending.
  void cancel() { due_.clear(); }

 private:
  static constexpr Duration kPatience = std::chrono::seconds(5);
  static constexpr Duration kPause{20};

  void run_due() {
    const std::vector<os::Task> attempts = std::exchange(due_, {});
    for (const os::Task& attempt : attempts) attempt();
  }

  os::Timer timer_;
  std::map<wire::JobKey, Instant> deadlines_;
  std::vector<os::Task> due_;
  bool has_granted_any_ = false;
};

}  // namespace rankrun::frontend
