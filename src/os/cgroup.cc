#include "os/cgroup.h"

#include <algorithm>
#include <string>
#include <vector>

#include "base/format.h"
#include "base/text.h"
#include "os/files.h"

namespace rankrun::os {
namespace {

// The folders of this process's group and of those above it, innermost first. In a container the outer ones
// may not exist.
std::vector<std::string> group_folders(std::string_view controller) {
  const std::string groups = read_system_file("/proc/self/cgroup");
  std::string root = "/sys/fs/cgroup";
  std::string_view path;
  for (const std::string_view line : split(groups, '\n')) {
    const auto fields = split(line, ':');  // number:controllers:path, with no controllers in version 2
    if (fields.size() < 3) continue;
    const bool is_its_own = std::ranges::count(split(fields[1], ','), controller) > 0;
    if (is_its_own || fields[1].empty()) path = line.substr(fields[0].size() + fields[1].size() + 2);
    if (!is_its_own) continue;
    root += format("/{}", controller);
    break;
  }
  std::vector<std::string> folders;
  for (; path.size() > 1; path = path.substr(0, path.rfind('/'))) folders.push_back(root + std::string(path));
  folders.push_back(root);
  return folders;
}

// The number in a file, or the one after the word `name`. None for "max" and "-1".
std::optional<uint64_t> number_in(const std::string& path, std::string_view name = {}) {
  const std::string text = read_system_file(path);
  const auto fields = words(text);
  const size_t place = name.empty() ? 0 : std::ranges::find(fields, name) - fields.begin() + 1;
  return place < fields.size() ? parse_integer<uint64_t>(fields[place]) : std::nullopt;
}

}  // namespace

std::optional<MemoryGroup> own_memory_group() {
  constexpr uint64_t kNoLimit = uint64_t{1} << 60;  // version 1 writes nearly 2^63 for that
  uint64_t limit = kNoLimit;
  std::optional<uint64_t> kills;
  for (const std::string& folder : group_folders("memory")) {
    for (const char* file : {"/memory.max", "/memory.limit_in_bytes"})
      limit = std::min(limit, number_in(folder + file).value_or(kNoLimit));
    for (const char* file : {"/memory.events", "/memory.oom_control"}) {
      if (!kills) kills = number_in(folder + file, "oom_kill");
    }
  }
  if (limit == kNoLimit || !kills) return std::nullopt;
  return MemoryGroup{limit, *kills};
}

std::optional<uint32_t> own_cpu_quota() {
  std::optional<uint32_t> cpus;
  for (const std::string& folder : group_folders("cpu")) {
    std::string text = read_system_file(folder + "/cpu.max");
    if (text.empty()) text = read_system_file(folder + "/cpu.cfs_quota_us");
    const auto quota = words(text).empty() ? std::nullopt : parse_integer<uint64_t>(words(text).front());
    if (!quota) continue;
    const auto period = words(text).size() > 1 ? parse_integer<uint64_t>(words(text)[1])
                                               : number_in(folder + "/cpu.cfs_period_us");
    if (period.value_or(0) == 0) continue;
    const auto here =
        static_cast<uint32_t>(std::clamp<uint64_t>((*quota + *period - 1) / *period, 1, UINT32_MAX));
    cpus = std::min(cpus.value_or(here), here);
  }
  return cpus;
}

uint32_t within_cpu_quota(uint32_t count) {
  return count <= 1 ? count : std::min(count, own_cpu_quota().value_or(count));
}

}  // namespace rankrun::os
