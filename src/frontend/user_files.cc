#include "frontend/user_files.h"

#include <map>

#include "os/elf.h"
#include "os/files.h"

namespace rankrun::frontend {

Result<std::string> read_user_file(const std::string& path, size_t limit) {
  static std::map<std::string, Result<std::string>> streams;
  if (const auto known = streams.find(path); known != streams.end()) return known->second;
  auto contents = os::read_file(path, limit);
  if (const auto status = os::file_status(path); status && !S_ISREG(status->st_mode))
    streams.emplace(path, contents);
  return contents;
}

cli::FileLookup local_file_lookup(const Environment& caller) {
  const auto libraries_of = [&caller](const std::string& command) -> std::vector<std::string> {
    const bool is_path = command.find('/') != std::string::npos;
    const auto path = is_path ? command : os::search_path(command, caller.get("PATH"));
    const auto status = path ? os::file_status(*path) : std::nullopt;
    // The word may be an argument that names a pipe, which must be left unread.
    if (!status || !S_ISREG(status->st_mode) || (status->st_mode & S_IXUSR) == 0) return {};
    return os::elf_needed(*path);
  };
  return {os::real_path, libraries_of};
}

}  // namespace rankrun::frontend
