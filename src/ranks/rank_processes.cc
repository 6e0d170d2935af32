#include "ranks/rank_processes.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <span>

#include "os/elf.h"
#include "os/files.h"
#include "os/processes.h"
#include "os/stdio_buffer.h"
#include "os/terminal.h"

namespace rankrun::ranks {
namespace {

std::vector<std::string> files_run_by(const plan::Program& program, const Environment& environment) {
  constexpr size_t kMaxArgumentsTried = 16;
  const size_t count =
      base_name(program.arguments[0]) == "env" ? std::min(program.arguments.size(), kMaxArgumentsTried) : 1;
  std::vector<std::string> files;
  for (const std::string& word : std::span(program.arguments).first(count)) {
    auto path =
        word.find('/') != std::string::npos
            ? os::resolve_path(program.directory, word)
            : os::search_path(word, format("{}:.", environment.get("PATH").value_or("")), program.directory);
    const auto status = path ? os::file_status(*path) : std::nullopt;
    if (status && S_ISREG(status->st_mode)) files.push_back(std::move(*path));
  }
  return files;
}

std::optional<std::string> mapped_file(pid_t pid, bool (*is_wanted)(std::string_view path)) {
  const std::string maps = os::read_system_file(format("/proc/{}/maps", pid));
  for (const std::string_view line : split(maps, '\n')) {
    if (is_wanted(line)) return std::string(base_name(line));
  }
  return std::nullopt;
}

}  // namespace

bool is_wrapper(pid_t pid) {
  constexpr auto kWrappers =
      std::to_array<std::string_view>({"sh",    "bash", "dash",    "zsh",  "ksh*",     "csh",     "bsd-csh",
                                       "tcsh",  "fish", "busybox", "time", "timeout",  "setsid",  "flock",
                                       "xargs", "tee",  "strace",  "perf", "starter*", "runuser", "su"});
  return matches_any(kWrappers, base_name(os::real_path(format("/proc/{}/exe", pid)).value_or("")));
}

bool is_mpi_library(std::string_view path) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"libmpi.so*", "libmpich*.so*", "libmpi_*.so*", "libmpifort.so*", "libmpicxx.so*", "liboshmem.so*"});
  return matches_any(kNames, base_name(path));
}

std::optional<std::string> mapped_mpi_library(pid_t pid) { return mapped_file(pid, is_mpi_library); }

std::optional<std::string> mapped_library_without_ulfm(pid_t pid) {
  return mapped_file(pid, [](std::string_view path) {
    // Open MPI 3.0 to 4.1, and MPICH's family. Open MPI 5 is libmpi.so.40.40.
    constexpr auto kNames =
        std::to_array<std::string_view>({"libmpi.so.40.0.*", "libmpi.so.40.1*", "libmpi.so.40.2*",
                                         "libmpi.so.40.3*", "libmpi.so.12.*", "libmpich.so*"});
    return matches_any(kNames, base_name(path));
  });
}

bool is_open_mpi(std::string_view library) {
  return is_mpi_library(library) &&
         library.find(".so.40") != std::string_view::npos;  // its number since release 3
}

std::vector<std::string> linked_libraries(const plan::Program& program, const Environment& environment) {
  std::vector<std::string> libraries;
  for (const std::string& path : files_run_by(program, environment))
    std::ranges::move(os::elf_needed(path), std::back_inserter(libraries));
  return libraries;
}

std::optional<std::string> linked_mpi_library(const plan::Program& program, const Environment& environment) {
  for (const std::string& library : linked_libraries(program, environment)) {
    if (is_mpi_library(library)) return library;
  }
  return std::nullopt;
}

bool runs_python(const plan::Program& program, const Environment& environment) {
  constexpr size_t kScriptPartRead = size_t{64} << 10;
  const auto names_python = [](std::string_view text) {
    return matches_any(std::array{"*python*", "*torchrun*", "*.py"}, text);
  };
  if (std::ranges::any_of(program.arguments, names_python)) return true;
  std::vector<std::string> files = files_run_by(program, environment);
  if (program.arguments.size() > 1)
    files.push_back(os::resolve_path(program.directory, program.arguments[1]));  // sh SCRIPT
  return std::ranges::any_of(files, [&](const std::string& path) {
    const auto status = os::file_status(path);
    const std::string text =
        status && S_ISREG(status->st_mode) ? os::read_part(path, 0, kScriptPartRead) : "";
    return text.find('\0') == std::string::npos && names_python(text);
  });
}

bool wants_whole_lines(const Environment& environment) {
  return environment.get("OMPI_MCA_ompi_stream_buffering").value_or("1") == "1";
}

Environment environment_of(pid_t pid) {
  const std::string block = os::read_system_file(format("/proc/{}/environ", pid));
  const auto entries = split(block, '\0');
  return Environment({entries.begin(), entries.end()});
}

void bring_out_whole_lines(pid_t pid) {
  // Most often it is one of our terminals, and nothing need be read.
  if (os::is_terminal_of(pid, STDOUT_FILENO)) return;
  const std::string maps = os::read_system_file(format("/proc/{}/maps", pid));
  if (maps.find("/libmpi.so.40") != std::string::npos && wants_whole_lines(environment_of(pid)))
    os::make_line_buffered(pid, maps);
}

std::vector<pid_t> mpi_processes_below(pid_t ancestor) {
  std::vector<pid_t> found = os::descendants_of(ancestor);
  std::erase_if(found, [](pid_t pid) { return !mapped_mpi_library(pid); });
  return found;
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

bool is_rank_stopped(pid_t rank_pid) {
  const auto is_stopped = [](pid_t pid) {
    return os::process_status(pid).value_or(os::ProcessStatus{}).is_stopped();
  };
  return is_stopped(rank_pid) || is_stopped(working_process(rank_pid));
}

}  // namespace rankrun::ranks
