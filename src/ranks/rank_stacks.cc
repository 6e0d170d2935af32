#include "ranks/rank_stacks.h"

#include <algorithm>
#include <iterator>

#include "os/processes.h"
#include "ranks/rank_processes.h"

namespace rankrun::ranks {

wire::RankStacks take_stacks(os::StackReader& reader, pid_t rank_pid, bool with_side_stacks) {
  const pid_t worker = working_process(rank_pid);
  std::vector<pid_t> processes{worker};
  if (with_side_stacks) std::ranges::copy(os::descendants_of(worker), std::back_inserter(processes));

  wire::RankStacks stacks;
  for (const pid_t pid : processes) {
    if (stacks.others.size() >= kMaxSideStacks) break;
    std::vector<pid_t> threads = with_side_stacks ? os::threads_of(pid) : std::vector{pid};
    threads.resize(std::min(threads.size(), kMaxSideStacks - stacks.others.size()));
    std::vector<Result<os::Stack>> found = reader.read(pid, threads);
    for (size_t i = 0; i < found.size(); ++i) {
      Result<os::Stack>& stack = found[i];
      if (threads[i] == worker) {
        stacks.problem = stack ? stack->remark : stack.error().message;
        if (stack) stacks.main = std::move(stack->frames);
      } else if (stack) {
        stacks.others.push_back({pid != worker, std::move(stack->frames)});
      }
    }
  }
  return stacks;
}

}  // namespace rankrun::ranks
