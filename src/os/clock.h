// The time of day, which is only ever shown. Deadlines use os::now().
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace rankrun::os {

int64_t wall_clock_ms();
// "2026-01-31T09:05:07.123", in the local zone.
std::string timestamp();
// Since the first call, which a program makes as it starts.
std::chrono::microseconds uptime();

}  // namespace rankrun::os
