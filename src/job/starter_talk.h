// What ssh and srun say on stderr, and what follows from it for a start.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "base/text.h"

namespace rankrun::job {

// Whether ssh failed only because an sshd, the host's or a jump host's, hung up before it had greeted. That
// is how it sheds connections beyond MaxStartups.
bool was_turned_away(std::string_view ssh_errors);

// Whether ssh failed because it found no address for a name.
bool has_unknown_name(std::string_view ssh_errors);

// The pauses between attempts on one host.
class BackOff {
 public:
  // None once the pauses add up to `limit`. `chance` is random, and keeps apart those that were shed
  // together.
  std::optional<Duration> next_pause(Duration limit, uint8_t chance);
  uint32_t failures() const { return failures_; }

 private:
  uint32_t failures_ = 0;
  Duration total_{};
};

// Follows one `srun --verbose`.
class StepProgress {
 public:
  // Returns whether the line may help to explain a failure, and is not mere narration.
  bool read(std::string_view line);

  // Slurm has taken the request, and has yet to start the task there: the node's Prolog may be running.
  bool is_starting(const std::string& node) const { return has_begun_ && !started_.contains(node); }
  // srun lives on while any of its tasks does, so its exit does not tell.
  bool has_failed(const std::string& node) const { return failed_.contains(node); }
  size_t failure_count() const { return failed_.size(); }

 private:
  bool has_begun_ = false;
  bool is_listing_options_ = false;
  std::set<std::string> started_;
  std::set<std::string> failed_;
};

}  // namespace rankrun::job
