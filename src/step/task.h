// A task of an srun step: "rankrun --srun-task PROGRAM ARGUMENT...". It gets its wire-up and the policy from
// the agent of its node, which the first task to get there forks, and runs the program as its child.
//
// It stays the program's parent so that it can choose the status that Slurm sees: an abort's, or 0 for a rank
// that rankrun has ended because of another. Otherwise it ends as the program did. It passes on no signal,
// since Slurm sends each to every process of the step.
#pragma once

#include <string>
#include <vector>

namespace rankrun::step {

inline constexpr std::string_view kTaskFlag = "--srun-task";
// Whatever its --export says, srun passes on the variables whose names begin like this one's.
inline constexpr std::string_view kTicketVariable = "SLURM_RANKRUN_TICKET";

[[noreturn]] void run_task(std::vector<std::string> command);

}  // namespace rankrun::step
