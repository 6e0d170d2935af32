// Two kinds of time: now(), against which every deadline is set, and the time of day, which is only ever
// shown.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "base/text.h"

namespace rankrun::os {

// A steady clock that stands still while this process is stopped, so that no deadline counts time spent
// suspended.
//
// A stop shows as a gap between two readings with SIGCONT pending, so that signal must be blocked, and the
// clock read before it is taken. All of the gap is left out: to keep a long deadline exact, read the clock
// every kClockPulse.
Instant now();
inline constexpr Duration kClockPulse{200};
// Sets now() back by `suspended`, for a process that stays awake while its job is suspended.
void leave_out_time(Duration suspended);

// Since 1970.
int64_t wall_clock_ms();
// "2026-01-31T09:05:07.123", in the local zone.
std::string timestamp();
// Since the first call, which a program makes as it starts.
std::chrono::microseconds uptime();

}  // namespace rankrun::os
