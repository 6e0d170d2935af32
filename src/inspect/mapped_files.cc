#include "inspect/mapped_files.h"

#include <algorithm>
#include <set>

#include "base/format.h"
#include "base/text.h"
#include "os/files.h"

namespace rankrun::inspect {
namespace {

// `root` is where the process's own root folder is seen from here.
std::string mapped_file_line(std::string_view root, std::string_view path) {
  const auto status = os::file_status(format("{}{}", root, path));
  return status ? format("{} {} {}", status->st_size, status->st_mtim.tv_sec, path) : "";
}

}  // namespace

std::string describe_mapped_files(pid_t pid) {
  const std::string maps = os::read_system_file(format("/proc/{}/maps", pid));
  std::set<std::string> lines;
  for (const std::string_view mapping : split(maps, '\n')) {
    const auto fields = words(mapping);  // addresses mode offset device inode path
    if (fields.size() < 6 || fields[1].find('x') == std::string_view::npos || !fields[5].starts_with('/'))
      continue;
    lines.insert(mapped_file_line(format("/proc/{}/root", pid), mapping.substr(mapping.find('/'))));
  }
  lines.erase("");  // one that has been deleted, or code made at run time
  return join(lines, "\n");
}

bool has_same_files(std::string_view description) {
  return std::ranges::all_of(split(description, '\n'), [](std::string_view line) {
    const size_t path = line.find('/');
    return path != std::string_view::npos && mapped_file_line("", line.substr(path)) == line;
  });
}

}  // namespace rankrun::inspect
