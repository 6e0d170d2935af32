#pragma once

#include <vector>

#include "wire/diagnosis.h"

namespace rankrun {

inline IdSet ranks_of(std::string_view text) { return IdSet::from_text(text).value_or(IdSet()); }

// One rank for each stage: the first half on n1, and the rest on n2.
inline wire::JobView sample_job(const std::vector<wire::RankStage>& stages) {
  wire::JobView job{.id = "0badf00d",
                    .command = "./app input",
                    .launch_host = "head",
                    .pid = 99,
                    .state = "running",
                    .size = static_cast<uint32_t>(stages.size()),
                    .elapsed = std::chrono::seconds(67),
                    .host_names = "head,n[1-2]",
                    .hosts = IdSet::between(1, 3)};
  for (Rank rank = 0; rank < stages.size(); ++rank)
    job.ranks.push_back(
        {rank, 2 * size_t{rank} < stages.size() ? 1U : 2U, 100 + static_cast<int>(rank), stages[rank]});
  return job;
}

}  // namespace rankrun
