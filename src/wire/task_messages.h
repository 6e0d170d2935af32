// What a task of an srun step and the agent of its node say to each other, over a local socket. In order:
//
//   task                                  agent
//   TaskHello                             TaskSetup
//   RankStarted, with the PMI socket      End, TakeStack, BringOutLines
//   Terminated, RankStacks
//   RankExited, Casualty, KeeperFinished  TaskRelease
//
// A task that does not start its program skips RankStarted. TaskRelease may also stand for TaskSetup.
#pragma once

#include "wire/keeper_messages.h"

namespace rankrun::wire {

struct TaskHello {
  Rank rank = 0;
  int pid = 0;
  IdSet cpus;  // that Slurm has bound it to

  void serialize(auto& archive) { archive(rank, pid, cpus); }
};

struct TaskSetup {
  Shared<plan::JobSpec> spec;  // with a provisional layout
  Environment wire_up_variables;
  // From the prologs of the node.
  std::vector<plan::Change> exports;
  std::string printed;

  void serialize(auto& archive) { archive(spec, wire_up_variables, exports, printed); }
};

// These two need an ancestor of the rank, where the kernel has Yama, and the agent is none.
struct TakeStack {
  bool with_side_stacks = false;

  void serialize(auto& archive) { archive(with_side_stacks); }
};
struct BringOutLines {
  void serialize(auto& /*archive*/) {}
};

// The task may exit.
struct TaskRelease {
  std::optional<int> status;  // none: it ends as its program did
  std::string errors;         // for it to print first

  void serialize(auto& archive) { archive(status, errors); }
};

using TaskEvent =
    std::variant<TaskHello, RankStarted, Terminated, RankStacks, RankExited, Casualty, KeeperFinished>;
using TaskOrder = std::variant<TaskSetup, End, TakeStack, BringOutLines, TaskRelease>;

std::string encode_task_event(const TaskEvent& event);
std::string encode_task_order(const TaskOrder& order);
Result<TaskEvent> decode_task_event(std::string_view bytes);
Result<TaskOrder> decode_task_order(std::string_view bytes);

}  // namespace rankrun::wire
