// What Slurm has started a task with. The task applies the policy to that, and so does the agent that it
// forks.
#pragma once

#include <string>
#include <vector>

#include "plan/rank_environment.h"
#include "plan/step.h"
#include "wire/ticket.h"

namespace rankrun::step {

struct TaskStart {
  std::vector<std::string> command;
  Environment environment;  // without the ticket
  wire::Ticket ticket;
  plan::StepNode node;
  Rank rank = 0;

  // The step's job, as if this task's command and variables were the caller's.
  plan::JobSpec job(plan::JobSpec of_step) const;
  plan::HostFacts host() const;
};

// Of this process.
Result<TaskStart> read_task_start(std::vector<std::string> command);

}  // namespace rankrun::step
