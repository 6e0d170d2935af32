// What a container hides from a rank, as its namespaces show. inspect/isolation.h finds it out, and
// job/isolation_advice.h puts it into words.
#pragma once

namespace rankrun::wire {

struct Isolation {
  bool is_known = false;  // enough of the processes were still there to look at
  bool is_contained = false;

  // Set against the agent. Either keeps the rank from the PMIx server.
  bool has_other_network = false;
  bool has_other_user_id = false;

  // Set against the other ranks of its host. Each keeps it from some way to share memory.
  bool has_own_user_namespace = false;
  bool has_own_pids = false;
  bool has_own_ipc = false;
  bool has_own_shm_folder = false;

  void serialize(auto& archive) {
    archive(is_known, is_contained, has_other_network, has_other_user_id, has_own_user_namespace,
            has_own_pids, has_own_ipc, has_own_shm_folder);
  }
};

}  // namespace rankrun::wire
