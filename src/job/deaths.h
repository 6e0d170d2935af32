// The ranks that a job has gone on without, under a plan::Tolerance, and when the survivors may be told.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "job/exit_rule.h"
#include "job/wait_notice.h"

namespace rankrun::job {

class Deaths {
 public:
  // A lost host's ranks may still run until `tell_at`, and a replacement must not start beside them.
  void add(Death death, Instant tell_at) {
    ranks_.add(death.ranks);
    untold_.emplace(tell_at, std::move(death));
  }

  std::vector<Death> take_due(Instant now) {
    std::vector<Death> due;
    while (has_passed(deadline(), now)) due.push_back(std::move(untold_.extract(untold_.begin()).mapped()));
    return due;
  }

  std::optional<Instant> deadline() const {
    return untold_.empty() ? std::nullopt : std::optional(untold_.begin()->first);
  }
  const IdSet& ranks() const { return ranks_; }

 private:
  IdSet ranks_;
  std::multimap<Instant, Death> untold_;
};

}  // namespace rankrun::job
