#include "os/host.h"

#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>
#include <cstdlib>

#include "base/format.h"
#include "os/fd.h"
#include "os/files.h"

namespace rankrun::os {
namespace {

constexpr uint32_t kMaxCpus = 8192;  // the most that Linux is built for
using CpuMask = std::array<cpu_set_t, kMaxCpus / CPU_SETSIZE>;

CpuMask mask_of(const IdSet& ids) {
  CpuMask mask{};
  for (const IdSet::Range range : ids.ranges()) {
    for (uint32_t id = range.begin; id < std::min(range.end, kMaxCpus); ++id)
      CPU_SET_S(id, sizeof mask, mask.data());
  }
  return mask;
}

bool is_nameless = false;

Result<std::string> find_own_executable() {
  constexpr std::string_view kUnlinked = " (deleted)";
  if (is_nameless) return format("/proc/{}/exe", getpid());
  std::array<char, PATH_MAX> buffer;
  const ssize_t size = readlink("/proc/self/exe", buffer.data(), buffer.size());
  if (size < 0) return system_failure("find rankrun's own path");
  std::string path(buffer.data(), size);
  if (path.ends_with(kUnlinked) && !file_status(path)) path.resize(path.size() - kUnlinked.size());
  return path;
}

}  // namespace

std::string system_kind() {
  utsname names{};
  uname(&names);
  return format("{} {}", std::string_view(names.sysname), std::string_view(names.machine));
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string machine_identity() {
  const std::string boot = read_system_file("/proc/sys/kernel/random/boot_id");
  if (boot.empty()) return "";
  // Not the mount namespace, which many sites make anew for each login.
  const auto network = file_status("/proc/self/ns/net");
  return format("{} {} {} {}", trim(boot), network ? network->st_ino : 0, geteuid(), host_name());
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
  const CpuMask mask = mask_of(cpus);
  return sched_setaffinity(0, sizeof mask, mask.data()) == 0;
}

void write_own_cpus(int fd, std::string_view before, std::string_view after) {
  CpuMask mask{};
  sched_getaffinity(0, sizeof mask, mask.data());
  const auto has = [&](uint32_t cpu) { return cpu < kMaxCpus && CPU_ISSET_S(cpu, sizeof mask, mask.data()); };
  constexpr size_t kMaxPerCpu = 5;
  std::array<char, kMaxCpus * kMaxPerCpu> text;
  char* end = text.data();
  for (uint32_t cpu = 0; cpu < kMaxCpus; ++cpu) {
    // Only the first and the last CPU of each run are written.
    const bool continues = cpu > 0 && has(cpu - 1);
    if (!has(cpu) || (continues && has(cpu + 1))) continue;
    if (end != text.data()) *end++ = continues ? '-' : ',';
    end = std::to_chars(end, text.data() + text.size(), cpu).ptr;
  }
  const std::array<iovec, 3> parts{{{const_cast<char*>(before.data()), before.size()},
                                    {text.data(), static_cast<size_t>(end - text.data())},
                                    {const_cast<char*>(after.data()), after.size()}}};
  std::ignore = writev(fd, parts.data(), parts.size());
}

bool set_memory_policy(const MemoryPolicy& policy) {
  const CpuMask nodes = mask_of(policy.nodes);  // the kernel lays out both kinds of mask alike
  const int mode = policy.mode == MemoryPolicy::Mode::kOnly        ? MPOL_BIND
                   : policy.mode == MemoryPolicy::Mode::kPreferred ? MPOL_PREFERRED
                                                                   : MPOL_INTERLEAVE;
  return syscall(SYS_set_mempolicy, mode, nodes.data(), static_cast<unsigned long>(kMaxCpus)) == 0;
}

Environment own_environment() {
  std::vector<std::string> entries;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) entries.emplace_back(*entry);
  return Environment(std::move(entries));
}

void note_nameless_executable() { is_nameless = true; }

Result<std::string> own_executable() {
  static const Result<std::string> path = find_own_executable();
  return path;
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
