// Takes the stacks of one rank. It blocks while files are read, and must run in an ancestor of the rank.
#pragma once

#include <sys/types.h>

#include "os/stack_reader.h"
#include "wire/diagnosis.h"

namespace rankrun::ranks {

inline constexpr size_t kMaxSideStacks = 512;

wire::RankStacks take_stacks(os::StackReader& reader, pid_t rank_pid, bool with_side_stacks);

}  // namespace rankrun::ranks
