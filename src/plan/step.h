// The shape of a step that Slurm's own srun has made. Slurm tells each task only about its own node, so each
// node reads its StepNode, and the front end joins them into the layout.
#pragma once

#include <string>
#include <vector>

#include "base/environment.h"
#include "base/error.h"
#include "plan/layout.h"

namespace rankrun::plan {

struct StepNode {
  HostId id = 0;
  std::string name;
  IdSet ranks;
  // Of the whole step.
  uint32_t step_size = 0;
  uint32_t node_count = 0;

  void serialize(auto& archive) { archive(id, name, ranks, step_size, node_count); }
};

// From the variables that Slurm gives a task.
Result<StepNode> read_step_node(const Environment& task);

// For use before the other nodes have reported. It has the step's true size, number of nodes and ranks on
// this node, and deals the other ranks anyhow.
Layout provisional_layout(const StepNode& node);
// `nodes` are in the order of their ids. It fails unless they have each rank once.
Result<Layout> layout_of_step(const std::vector<StepNode>& nodes);

}  // namespace rankrun::plan
