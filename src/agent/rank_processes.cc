#include "agent/rank_processes.h"

#include <array>

#include "os/elf.h"
#include "os/files.h"
#include "os/processes.h"

namespace rankrun::agent {
namespace {

bool is_wrapper(pid_t pid) {
  constexpr auto kWrappers =
      std::to_array<std::string_view>({"sh",    "bash", "dash",    "zsh",  "ksh*",     "csh",     "bsd-csh",
                                       "tcsh",  "fish", "busybox", "time", "timeout",  "setsid",  "flock",
                                       "xargs", "tee",  "strace",  "perf", "starter*", "runuser", "su"});
  return matches_any(kWrappers, base_name(os::real_path(format("/proc/{}/exe", pid)).value_or("")));
}

}  // namespace

bool is_mpi_library(std::string_view path) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"libmpi.so*", "libmpich*.so*", "libmpi_*.so*", "libmpifort.so*", "libmpicxx.so*", "liboshmem.so*"});
  return matches_any(kNames, base_name(path));
}

std::optional<std::string> mapped_mpi_library(pid_t pid) {
  const std::string maps = os::read_system_file(format("/proc/{}/maps", pid));
  for (const std::string_view line : split(maps, '\n')) {
    if (is_mpi_library(line)) return std::string(base_name(line));
  }
  return std::nullopt;
}

std::optional<std::string> linked_mpi_library(const plan::Program& program, const Environment& environment) {
  constexpr size_t kMostArgumentsTried = 16;
  for (size_t i = 0; i < std::min(program.arguments.size(), kMostArgumentsTried); ++i) {
    const std::string& word = program.arguments[i];
    const auto path = word.find('/') != std::string::npos ? os::resolve_path(program.directory, word)
                      : i == 0 ? os::search_path(word, environment.get("PATH"), program.directory)
                               : std::nullopt;
    const auto status = path ? os::file_status(*path) : std::nullopt;
    if (!status || !S_ISREG(status->st_mode) || (i > 0 && base_name(program.arguments[0]) != "env")) continue;
    for (const std::string& library : os::elf_needed(*path)) {
      if (is_mpi_library(library)) return library;
    }
  }
  return std::nullopt;
}

pid_t working_process(pid_t rank_pid) {
  std::vector<pid_t> family = os::descendants_of(rank_pid);
  if (family.empty()) return rank_pid;
  family.insert(family.begin(), rank_pid);
  for (const pid_t pid : family) {
    if (mapped_mpi_library(pid)) return pid;
  }
  for (const pid_t pid : family) {
    if (!is_wrapper(pid)) return pid;
  }
  return family.back();
}

}  // namespace rankrun::agent
