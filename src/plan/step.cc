#include "plan/step.h"

#include <algorithm>
#include <map>

#include "base/text.h"

namespace rankrun::plan {
namespace {

tl::unexpected<Error> unreadable(std::string_view name, const Environment& task) {
  const auto value = task.get(name);
  return fail(format("{} is {}, so this task's place in the step is unknown", name,
                     value ? in_quotes(*value) : "not set"),
              "A TaskProlog or a plugin may have changed it.");
}

Result<uint32_t> number_in(const Environment& task, std::string_view name, uint64_t least, uint64_t most) {
  const auto number = parse_integer<uint32_t>(task.get(name).value_or(""));
  if (!number || *number < least || *number > most) return unreadable(name, task);
  return *number;
}

}  // namespace

Result<StepNode> read_step_node(const Environment& task) {
  StepNode node{.name = std::string(task.get("SLURMD_NODENAME").value_or(""))};
  if (node.name.empty()) return unreadable("SLURMD_NODENAME", task);
  RANKRUN_ASSIGN(node.step_size, number_in(task, "SLURM_STEP_NUM_TASKS", 1, kMaxRanks));
  RANKRUN_ASSIGN(node.node_count, number_in(task, "SLURM_STEP_NUM_NODES", 1, node.step_size));
  RANKRUN_ASSIGN(node.id, number_in(task, "SLURM_NODEID", 0, node.node_count - 1));
  node.ranks = IdSet::from_text(task.get("SLURM_GTIDS").value_or("")).value_or(IdSet());
  if (node.ranks.empty() || node.ranks.ranges().back().end > node.step_size)
    return unreadable("SLURM_GTIDS", task);
  const size_t ranks_elsewhere = node.step_size - node.ranks.size();
  const size_t other_nodes = node.node_count - 1;
  if (ranks_elsewhere < other_nodes || (other_nodes == 0 && ranks_elsewhere > 0))
    return unreadable("SLURM_GTIDS", task);
  return node;
}

Layout provisional_layout(const StepNode& node) {
  Layout layout;
  HostId served = 0;  // how many of the other nodes have a rank
  const auto other_node = [&](HostId index) { return index < node.id ? index : index + 1; };
  const auto fill_up_to = [&](Rank end) {
    for (; layout.size() < end && served + 1 < node.node_count; ++served)
      layout.append(other_node(served), 1);
    if (layout.size() < end) layout.append(other_node(0), end - layout.size());
  };
  for (const IdSet::Range& range : node.ranks.ranges()) {
    fill_up_to(range.begin);
    layout.append(node.id, range.end - range.begin);
  }
  fill_up_to(node.step_size);
  return layout;
}

Result<Layout> layout_of_step(const std::vector<StepNode>& nodes) {
  std::multimap<IdSet::Range, HostId> runs;
  for (const StepNode& node : nodes) {
    for (const IdSet::Range& range : node.ranks.ranges()) runs.emplace(range, node.id);
  }
  const auto disagreement = [](Rank rank) {
    return fail(format("the step's nodes disagree on which of them has rank {}", rank),
                "A TaskProlog or a plugin may have changed SLURM_GTIDS.");
  };
  Layout layout;
  for (const auto& [range, host] : runs) {
    if (range.begin != layout.size()) return disagreement(std::min(range.begin, layout.size()));
    layout.append(host, range.end - range.begin);
  }
  if (layout.size() != nodes.front().step_size) return disagreement(layout.size());
  return layout;
}

}  // namespace rankrun::plan
