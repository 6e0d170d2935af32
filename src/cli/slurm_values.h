// The kinds of value that only srun's options take. Each error is written to follow the option's name.
#pragma once

#include "cli/request.h"

namespace rankrun::cli {

// "M", "M:S", "H:M:S", "D-H", "D-H:M" or "D-H:M:S". None for no limit.
Result<std::optional<Duration>> slurm_time_value(std::string_view text);

// A file pattern in rankrun's notation. The fields that describe the job are filled in from `caller`.
Result<std::string> slurm_pattern_value(std::string_view text, const Environment& caller);

// The lists of --cpu-bind=map_cpu and mask_cpu, in which "X*3" is X three times.
Result<std::vector<plan::CpuChoice>> slurm_cpu_list_value(std::string_view text, bool as_masks);

}  // namespace rankrun::cli
