// Tells apart the processes below a job's ranks on one host, which are ended in different ways.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace rankrun::job {

enum class Role : uint8_t {
  kWork,      // a rank, or what it is running: it gets the job's signals
  kFilter,    // it consumes what a rank wrote, and is waited for
  kLeftover,  // its parent has gone: it has the grace time
};

struct ProcessFacts {
  using Pipe = std::pair<uint64_t, uint64_t>;

  int pid = 0;
  int parent = 0;
  std::string name;
  bool is_rank = false;
  bool has_mpi = false;
  std::vector<Pipe> inputs;  // its stdin, and named pipes that it reads; never the job's own stdin
  std::vector<Pipe> reads;   // all that it does
  std::vector<Pipe> writes;
};

using Roles = std::map<int, Role>;

// Parents must come before their children. A process keeps the role that it has in `settled`, and passes it
// to its children.
Roles assign_roles(const std::vector<ProcessFacts>& processes, const Roles& settled);

}  // namespace rankrun::job
