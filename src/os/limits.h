// Resource limits, by the names that ulimit's manual and policies use. A `resource` is one of the RLIMIT_*
// constants.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "os/spawn.h"

namespace rankrun::os {

struct LimitKind {
  int resource;
  std::string_view name;  // "memlock"
  char ulimit_flag;
  bool in_bytes;  // otherwise a count or a time
};

std::span<const LimitKind> limit_kinds();
// `resource` must be one of limit_kinds().
const LimitKind& limit_kind(int resource);
// "8192 KiB", "1024", "unlimited".
std::string limit_text(int resource, uint64_t value);

LimitSetting current_limit(int resource);
// Lifts this process's hard limit to at least `wanted`, where that is allowed. Returns the limit then.
LimitSetting try_raising_hard_limit(int resource, uint64_t wanted);
// The soft limit that this process was started with. All are noted at the first call.
uint64_t initial_limit(int resource);
// Raises the soft limit on open files to the hard one, since an agent holds several descriptors for each
// rank. Returns the soft limit then.
uint64_t use_all_open_files();

}  // namespace rankrun::os
