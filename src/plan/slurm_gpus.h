// The GPUs that Slurm's srun would give each task of a job that was made with --gpus-per-task, --gpu-bind or
// their like.
//
// Each host calls task_gpu_rule() on the caller's variables. If there is a rule, gpus_by_slot() applies it to
// the GPUs that the job holds there.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/gpus.h"

namespace rankrun::plan {

struct TaskGpuRule {
  enum class Kind : uint8_t {
    kPerTask,  // each task has `count` GPUs of its own
    kSingle,   // `count` tasks share each GPU
    kListed,   // by `listed`, from the start again when it runs out
    kClosest,  // each task has all those near its CPUs
  };
  struct Entry {
    IdSet devices;
    uint32_t tasks = 1;  // how many in a row get them
  };

  Kind kind = Kind::kPerTask;
  uint32_t count = 1;
  std::vector<Entry> listed;
  std::string source;  // "NAME=value", for messages
};

// None if every task is to see all the GPUs. In a heterogeneous job it is the rule of the host's component.
Result<std::optional<TaskGpuRule>> task_gpu_rule(const Environment& caller, const std::string& host_name);

// The names of each task's GPUs. `task_cpus` has a set for each task of the host, which is empty if the task
// is as near to one GPU as to another. `gpus` must not be empty.
Result<std::vector<std::vector<std::string>>> gpus_by_slot(const TaskGpuRule& rule, const GpuList& gpus,
                                                           const std::vector<IdSet>& task_cpus,
                                                           bool may_share);

}  // namespace rankrun::plan
