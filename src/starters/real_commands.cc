#include "starters/real_commands.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "os/files.h"
#include "os/host.h"

namespace rankrun::starters {

bool is_rankrun(const std::string& path) {
  const auto target = os::real_path(path);
  if (!target) return false;
  if (base_name(*target) == "rankrun") return true;
  // It may be a hard link, or have been renamed. This process is rankrun, or else the rankctl beside it.
  const auto found = os::file_status(path);
  const std::string own = os::own_executable().value_or("");
  const std::array<std::string, 3> known{"/proc/self/exe", own,
                                         own.substr(0, own.rfind('/') + 1) + "rankrun"};
  return std::ranges::any_of(
      known, [&](const std::string& each) { return os::is_same_file(found, os::file_status(each)); });
}

std::optional<std::string> find_real_command(const Environment& environment, std::string_view name) {
  const std::string here = os::current_directory().value_or(".");
  for (const std::string_view directory : split(environment.get("PATH").value_or("/usr/bin:/bin"), ':')) {
    std::string candidate = os::resolve_path(os::resolve_path(here, directory), name);
    if (os::access_error(candidate, X_OK) == 0 && !is_rankrun(candidate)) return candidate;
  }
  return std::nullopt;
}

std::string with_real_launchers_first(std::string_view path) {
  constexpr auto kLaunchers = std::to_array<std::string_view>({"srun", "mpirun", "mpiexec"});
  std::vector<std::string_view> folders;
  std::vector<std::string_view> ours;
  for (const std::string_view folder : split(path, ':')) {
    const bool has_ours = std::ranges::any_of(
        kLaunchers, [&](std::string_view name) { return is_rankrun(os::resolve_path(folder, name)); });
    (has_ours ? ours : folders).push_back(folder);
  }
  folders.insert(folders.end(), ours.begin(), ours.end());
  return join(folders, ":");
}

}  // namespace rankrun::starters
