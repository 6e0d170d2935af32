#include "cli/mpi_installation.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace rankrun::cli {
namespace {

// A program that only one kind of installation has beside its launcher. The first that is there decides.
struct Companion {
  std::string_view name;
  Launcher launcher;
};
constexpr auto kCompanions = std::to_array<Companion>({{"hydra_bstrap_proxy", Launcher::kIntelMpi},
                                                       {"palstat", Launcher::kPals},
                                                       {"orted", Launcher::kOpenMpi4},
                                                       {"ompi_info", Launcher::kOpenMpi5},
                                                       {"prterun", Launcher::kOpenMpi5},
                                                       {"mpiexec.hydra", Launcher::kMpich}});

constexpr auto kOpenMpiLibraries = std::to_array<std::string_view>(
    {"libmpi.so.40", "libmpi.so.20", "libmpi_mpifh.*", "libmpi_usempi*", "libmpi_cxx.*", "liboshmem.*"});
constexpr auto kMpichLibraries = std::to_array<std::string_view>(
    {"libmpi.so.12", "libmpi.so.0", "libmpich*", "libmpifort*", "libmpicxx*", "libmpi_cray*", "libmpi_gnu*",
     "libmpi_intel*", "libmpi_nvidia*", "libmpi_amd*", "libmpi_aocc*"});

std::string parent_of(std::string_view path) { return std::string(path.substr(0, path.rfind('/'))); }

Launcher launcher_at(const std::string& real_path, const FileLookup& files) {
  const std::string_view name = base_name(real_path);
  if (name == "rankrun") return Launcher::kUnknown;
  if (name == "orterun") return Launcher::kOpenMpi4;
  for (const Companion& companion : kCompanions) {
    // A distribution puts both families in one folder.
    if (name == "mpiexec.hydra" && is_open_mpi(companion.launcher)) continue;
    const auto found = files.real_path(format("{}/{}", parent_of(real_path), companion.name));
    if (found && base_name(*found) != "rankrun") return companion.launcher;
  }
  return Launcher::kUnknown;
}

}  // namespace

std::optional<MpiInstallation> find_installation(std::string_view command, const Environment& caller,
                                                 const FileLookup& files,
                                                 const std::function<bool(Launcher)>& wanted) {
  for (const std::string_view folder : split(caller.get("PATH").value_or(""), ':')) {
    if (folder.empty()) continue;
    const auto path = files.real_path(format("{}/{}", folder, command));
    const Launcher launcher = path ? launcher_at(*path, files) : Launcher::kUnknown;
    if (launcher != Launcher::kUnknown && wanted(launcher))
      return MpiInstallation{launcher, parent_of(parent_of(*path))};
  }
  return std::nullopt;
}

MpiLibrary library_of(std::span<const std::string> command, const FileLookup& files) {
  constexpr size_t kWordsTried = 6;
  for (const std::string& word : command.first(std::min(command.size(), kWordsTried))) {
    if (word.starts_with('-')) continue;
    for (const std::string& library : files.libraries_of(word)) {
      if (matches_any(kOpenMpiLibraries, library)) return MpiLibrary::kOpenMpi;
      if (matches_any(kMpichLibraries, library)) return MpiLibrary::kMpichFamily;
    }
  }
  return MpiLibrary::kUnknown;
}

}  // namespace rankrun::cli
