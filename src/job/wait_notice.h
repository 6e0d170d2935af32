// Deadlines that may be absent, and the notice that tells the user what a slow launch is waiting for.
#pragma once

#include <optional>

#include "base/text.h"
#include "job/launch_effects.h"

namespace rankrun::job {

inline std::optional<Instant> earlier(std::optional<Instant> a, std::optional<Instant> b) {
  return !a || (b && *b < *a) ? b : a;
}

inline bool has_passed(std::optional<Instant> deadline, Instant now) { return deadline && *deadline <= now; }

// Says "waiting for ..." once a wait has lasted three seconds, and every second after that. Its owner calls
// begin() as the wait starts, show() whenever deadline() has passed, and end() to take the notice away.
class WaitNotice {
 public:
  explicit WaitNotice(LaunchEffects& effects) : effects_(effects) {}

  void begin(Instant now) {
    end();
    since_ = now;
    next_ = now + kQuietTime;
  }
  void end() {
    if (is_shown()) effects_.waiting("");
    next_.reset();
  }
  bool is_shown() const { return next_ && *next_ > since_ + kQuietTime; }
  std::optional<Instant> deadline() const { return next_; }
  void show(Instant now, std::string_view what) {
    next_ = now + std::chrono::seconds(1);
    effects_.waiting(format("waiting for {} ({} s)", what, (now - since_).count() / 1000));
  }

 private:
  static constexpr Duration kQuietTime = std::chrono::seconds(3);

  LaunchEffects& effects_;
  Instant since_{};
  std::optional<Instant> next_;
};

}  // namespace rankrun::job
