#include "frontend/user_files.h"

#include <map>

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

}  // namespace rankrun::frontend
