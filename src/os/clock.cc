#include "os/clock.h"

#include <atomic>
#include <csignal>
#include <ctime>

#include "base/format.h"

namespace rankrun::os {

namespace {

std::atomic<int64_t> last_reading_ms = 0;
std::atomic<int64_t> left_out_ms = 0;

bool has_been_continued() {
  sigset_t pending;
  return sigpending(&pending) == 0 && sigismember(&pending, SIGCONT) == 1;
}

}  // namespace

Instant now() {
  const int64_t reading =
      std::chrono::duration_cast<Instant>(std::chrono::steady_clock::now().time_since_epoch()).count();
  const int64_t last = last_reading_ms.exchange(reading);
  if (last != 0 && Duration(reading - last) > kClockPulse * 2 && has_been_continued())
    left_out_ms += reading - last;
  return Instant(reading - left_out_ms);
}

void leave_out_time(Duration suspended) { left_out_ms += suspended.count(); }

int64_t wall_clock_ms() {
  return std::chrono::duration_cast<std::chrono::milliseconds>(
             std::chrono::system_clock::now().time_since_epoch())
      .count();
}

std::string timestamp() {
  const int64_t milliseconds = wall_clock_ms();
  const time_t seconds = milliseconds / 1000;
  tm local{};
  localtime_r(&seconds, &local);
  return format("{}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}", local.tm_year + 1900, local.tm_mon + 1,
                local.tm_mday, local.tm_hour, local.tm_min, local.tm_sec, milliseconds % 1000);
}

std::chrono::microseconds uptime() {
  static const auto began = std::chrono::steady_clock::now();
  return std::chrono::duration_cast<std::chrono::microseconds>(std::chrono::steady_clock::now() - began);
}

}  // namespace rankrun::os
