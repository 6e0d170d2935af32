// The counts of slots and CPUs in schedulers' variables. The SPANK plugin compiles this file too, so it must
// need nothing from `os`.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace rankrun::starters {

Result<uint32_t> parse_slots(std::string_view text);
// Slurm's "2(x3),1" is 2, 2, 2, 1.
Result<std::vector<uint32_t>> parse_repeated_counts(std::string_view text);
// By node, from the value of SLURM_JOB_CPUS_PER_NODE. Empty if that cannot be read.
std::map<std::string, uint32_t> slurm_cpu_counts(const std::vector<std::string>& nodes,
                                                 std::string_view text);

}  // namespace rankrun::starters
