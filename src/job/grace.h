// How long ranks have between SIGTERM and SIGKILL, which depends on who wants them to end
// (docs/exit-status.md). The Supervisor notes each signal as it comes, and then asks for_ending_at() again,
// since a later signal can change the answer.
#pragma once

#include <optional>

#include "plan/job_spec.h"

namespace rankrun::job {

inline constexpr Duration kOutsideSignalGrace = std::chrono::seconds(30);

class Grace {
 public:
  explicit Grace(plan::GraceTime usual) : usual_(usual) {}

  // A SIGTERM or SIGHUP from outside. Ranks may have had it too, and may fail of it before the news arrives.
  void note_termination(bool by_scheduler, Instant now) {
    by_scheduler_ = by_scheduler || (by_scheduler_ && is_terminated_by(now));
    terminated_at_ = now;
  }
  // Ctrl-C, a time limit or rankctl kill.
  void note_urgency() { is_urgent_ = true; }

  Duration usual() const { return usual_.time; }
  // For an ending that began then. None: the scheduler decides when to kill.
  std::optional<Duration> for_ending_at(Instant began) const {
    if (usual_.is_chosen || is_urgent_ || !is_terminated_by(began)) return usual_.time;
    return by_scheduler_ ? std::nullopt : std::optional(kOutsideSignalGrace);
  }

 private:
  // An older signal was a warning that the job has outlived.
  bool is_terminated_by(Instant moment) const {
    return terminated_at_ && moment - *terminated_at_ <= kOutsideSignalGrace;
  }

  plan::GraceTime usual_;
  std::optional<Instant> terminated_at_;
  bool by_scheduler_ = false;
  bool is_urgent_ = false;
};

}  // namespace rankrun::job
