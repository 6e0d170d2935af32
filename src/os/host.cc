#include "os/host.h"

#include <sched.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "os/fd.h"
#include "os/files.h"

namespace rankrun::os {
namespace {

constexpr uint32_t kMaxCpus = 8192;  // the most that Linux is built for
using CpuMask = std::array<cpu_set_t, kMaxCpus / CPU_SETSIZE>;

}  // namespace

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

IdSet usable_cpus() {
  CpuMask mask{};
  if (sched_getaffinity(0, sizeof mask, mask.data()) != 0) return IdSet::of(0);
  IdSet cpus;
  for (uint32_t cpu = 0, left = CPU_COUNT_S(sizeof mask, mask.data()); left > 0; ++cpu) {
    if (!CPU_ISSET_S(cpu, sizeof mask, mask.data())) continue;
    cpus.add(cpu);
    --left;
  }
  return cpus;
}

bool bind_to_cpus(const IdSet& cpus) {
  CpuMask mask{};
  for (const IdSet::Range range : cpus.ranges()) {
    for (uint32_t cpu = range.begin; cpu < std::min(range.end, kMaxCpus); ++cpu)
      CPU_SET_S(cpu, sizeof mask, mask.data());
  }
  return sched_setaffinity(0, sizeof mask, mask.data()) == 0;
}

Environment own_environment() {
  std::vector<std::string> entries;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) entries.emplace_back(*entry);
  return Environment(std::move(entries));
}

Result<std::string> own_executable() {
  if (auto path = real_path("/proc/self/exe")) return *path;
  return system_failure("find rankrun's own path");
}

mode_t own_umask() {
  const mode_t mask = umask(0);
  umask(mask);
  return mask;
}

std::string random_bytes(size_t count) {
  std::string bytes(count, '\0');
  // It cannot fail for so few bytes on Linux 3.17 or later, and a guessable key would be worse than no job.
  if (getrandom(bytes.data(), count, 0) != static_cast<ssize_t>(count)) std::abort();
  return bytes;
}

}  // namespace rankrun::os
