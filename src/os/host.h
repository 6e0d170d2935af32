// Facts about this host and this process. None needs a name service or scans a device.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "base/environment.h"
#include "base/error.h"
#include "base/id_set.h"

namespace rankrun::os {

// The kernel's, which need not be the name by which the host was reached.
std::string host_name();

// "Linux x86_64".
std::string system_kind();
// Equal for one user's processes on one machine. Containers that share a kernel count as different machines.
// Empty if it cannot be told.
std::string machine_identity();
// This process's affinity mask.
IdSet usable_cpus();
// Sets this thread's affinity mask, and says whether it could. Allocates nothing, so a vfork child may call
// it.
bool bind_to_cpus(const IdSet& cpus);
// Writes `before`, this process's affinity mask as in "0-3,8", and `after`, in one piece. Allocates nothing.
void write_own_cpus(int fd, std::string_view before, std::string_view after);

// From which NUMA nodes a process gets its memory.
struct MemoryPolicy {
  enum class Mode : uint8_t { kOnly, kPreferred, kInterleaved };
  Mode mode = Mode::kOnly;
  IdSet nodes;
};

// For this thread, and what it runs. Allocates nothing.
bool set_memory_policy(const MemoryPolicy& policy);

Environment own_environment();
// Where this program was at the first call, even if it has been installed again since it started.
Result<std::string> own_executable();

// Before that: this program has been unlinked, and anyone could make a file with the name that it had. It is
// then known by its place in /proc.
void note_nameless_executable();
// The kernel tells it only in exchange for a new one, so no other thread may be creating files.
mode_t own_umask();
// Fit for keys. It aborts rather than give worse ones.
std::string random_bytes(size_t count);

}  // namespace rankrun::os
