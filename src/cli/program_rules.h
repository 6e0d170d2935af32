// srun's --multi-prog, whose file has lines of "RANKS PROGRAM ARGUMENT...". It takes two steps, because a
// line may be for "all other ranks": each is parsed with the command line, and all are applied once the
// number of ranks is known.
#pragma once

#include "cli/request.h"

namespace rankrun::cli {

Result<ProgramRule> parse_program_rule(std::string_view line);

// A program for each run of ranks that have the same command. Those of `base` follow each one's arguments.
Result<std::vector<ProgramRequest>> apply_program_rules(const std::vector<ProgramRule>& rules,
                                                        const ProgramRequest& base, uint32_t rank_count);

}  // namespace rankrun::cli
