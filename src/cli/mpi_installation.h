// Tells which MPI a script was written for: by the libraries that its program names, and by the launcher
// that it would have run if rankrun's compat folder were not on PATH.
//
// cli/dialect_choice.h calls these functions. They see files only through a FileLookup, and never run one.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/environment.h"

namespace rankrun::cli {

// Whose launcher a command line is meant for.
enum class Launcher : uint8_t { kUnknown, kOpenMpi4, kOpenMpi5, kMpich, kIntelMpi, kPals };

inline bool is_open_mpi(Launcher launcher) {
  return launcher == Launcher::kOpenMpi4 || launcher == Launcher::kOpenMpi5;
}

struct MpiInstallation {
  Launcher launcher = Launcher::kUnknown;
  std::string prefix;  // the folder that holds its bin and etc; empty if none was found
};

// Questions about this host's files. By default there are no files.
struct FileLookup {
  // With every link followed. None if nothing is there.
  std::function<std::optional<std::string>(const std::string& path)> real_path = [](const std::string&) {
    return std::optional<std::string>();
  };
  // The shared libraries that a program names. `command` is looked for in PATH unless it has a '/'.
  std::function<std::vector<std::string>(const std::string& command)> libraries_of = [](const std::string&) {
    return std::vector<std::string>();
  };
};

// The first installation on the caller's PATH whose launcher is `wanted`. `command` is the name to look for.
std::optional<MpiInstallation> find_installation(std::string_view command, const Environment& caller,
                                                 const FileLookup& files,
                                                 const std::function<bool(Launcher)>& wanted);

enum class MpiLibrary : uint8_t { kUnknown, kOpenMpi, kMpichFamily };

// The MPI that `command` is linked with. Its first arguments count too, for a wrapper such as numactl.
MpiLibrary library_of(std::span<const std::string> command, const FileLookup& files);

}  // namespace rankrun::cli
