#include "os/limits.h"

#include <sys/resource.h>

#include <algorithm>
#include <array>

namespace rankrun::os {

std::span<const LimitKind> limit_kinds() {
  static constexpr auto kKinds = std::to_array<LimitKind>({
      {RLIMIT_AS, "as", 'v', true},
      {RLIMIT_CORE, "core", 'c', true},
      {RLIMIT_CPU, "cpu", 't', false},
      {RLIMIT_DATA, "data", 'd', true},
      {RLIMIT_FSIZE, "fsize", 'f', true},
      {RLIMIT_LOCKS, "locks", 'x', false},
      {RLIMIT_MEMLOCK, "memlock", 'l', true},
      {RLIMIT_MSGQUEUE, "msgqueue", 'q', true},
      {RLIMIT_NICE, "nice", 'e', false},
      {RLIMIT_NOFILE, "nofile", 'n', false},
      {RLIMIT_NPROC, "nproc", 'u', false},
      {RLIMIT_RSS, "rss", 'm', true},
      {RLIMIT_RTPRIO, "rtprio", 'r', false},
      {RLIMIT_RTTIME, "rttime", 'R', false},
      {RLIMIT_SIGPENDING, "sigpending", 'i', false},
      {RLIMIT_STACK, "stack", 's', true},
  });
  return kKinds;
}

const LimitKind& limit_kind(int resource) {
  const auto kinds = limit_kinds();
  return *std::ranges::find(kinds, resource, &LimitKind::resource);
}

std::string limit_text(int resource, uint64_t value) {
  if (value == RLIM_INFINITY) return "unlimited";
  return limit_kind(resource).in_bytes ? format("{} KiB", value >> 10) : std::to_string(value);
}

LimitSetting current_limit(int resource) {
  rlimit limit{};
  getrlimit(resource, &limit);
  return {resource, limit.rlim_cur, limit.rlim_max};
}

LimitSetting try_raising_hard_limit(int resource, uint64_t wanted) {
  LimitSetting limit = current_limit(resource);
  const rlimit raised{limit.soft, wanted};
  if (wanted > limit.hard && setrlimit(resource, &raised) == 0) limit.hard = wanted;
  return limit;
}

uint64_t initial_limit(int resource) {
  static const auto limits = [] {
    std::array<uint64_t, RLIM_NLIMITS> soft{};
    for (const LimitKind& kind : limit_kinds()) soft.at(kind.resource) = current_limit(kind.resource).soft;
    return soft;
  }();
  return limits.at(resource);
}

uint64_t use_all_open_files() {
  initial_limit(RLIMIT_NOFILE);  // this comes before any other change of limits
  const LimitSetting limit = current_limit(RLIMIT_NOFILE);
  const rlimit raised{limit.hard, limit.hard};
  return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? limit.hard : limit.soft;
}

}  // namespace rankrun::os
