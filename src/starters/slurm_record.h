// What Slurm's controller has on record about a job or a partition, as "scontrol show" prints it.
//
// A job's variables are set once, when it begins, and leave out much. ask_for_slurm_job() runs scontrol for
// the rest: the nodes that the job still has, its GPUs on each, its time limit and so on.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "starters/starter.h"

namespace rankrun::starters {

struct SlurmRecord {
  // Nodes on which a job holds alike.
  struct NodeGroup {
    std::string nodes;  // folded
    uint32_t gpus = 0;  // on each
  };

  // None if the field is missing, or says that it has no value.
  std::optional<std::string> get(const std::string& name) const;

  std::map<std::string, std::string> fields;
  std::vector<NodeGroup> node_groups;
};

// Skips whatever it does not understand.
std::vector<SlurmRecord> parse_slurm_records(std::string_view text);
// "1-02:30:00" in whole minutes, rounded up. None for a word such as UNLIMITED.
std::optional<uint64_t> parse_slurm_minutes(std::string_view text);
// "512M" or "1.50G", in MiB.
std::optional<uint64_t> parse_slurm_megabytes(std::string_view text);

// The caller's job: one record, or one for each component, in order. It fails if there is none.
Result<std::vector<SlurmRecord>> ask_for_slurm_job(const LaunchContext& context);
Result<std::vector<SlurmRecord>> ask_for_slurm_partitions(const LaunchContext& context);
Result<std::string> ask_for_batch_script(const LaunchContext& context, const SlurmRecord& job);

}  // namespace rankrun::starters
