// The agent on one node of an srun step. It is forked by a task, and ends just before the node's last task.
//
// It dials the front end, gets the policy, runs the node's prologs and lets the tasks start. When the Welcome
// comes, an ordinary agent::Agent serves them. Only an order to end them ever does: without a front end they
// go on, until one needs wire-up.
#pragma once

#include "os/fd.h"
#include "step/task_start.h"

namespace rankrun::step {

// Tasks connect to `listener`. `siblings` are the processes that Slurm has started on this node.
void run_step_agent(const TaskStart& start, os::Fd listener, const std::vector<pid_t>& siblings);

}  // namespace rankrun::step
