#include "plan/copies.h"

#include <algorithm>
#include <array>

#include "base/format.h"
#include "base/text.h"

namespace rankrun::plan {

void HostCopies::add_variables(Environment& environment, uint32_t program) const {
  if (folder.empty()) return;
  environment.set(kFilesVariable, folder);
  const CopiedProgram& copy = programs.at(program);
  if (copy.runs_in_folder) {
    environment.set("PWD", copy.directory);
    environment.set("OMPI_MCA_initial_wdir", copy.directory);
  }
  if (copy.libraries.empty()) return;
  const std::string others(environment.get("LD_LIBRARY_PATH").value_or(""));
  environment.set("LD_LIBRARY_PATH",
                  others.empty() ? copy.libraries : format("{}:{}", copy.libraries, others));
}

std::string name_in_folder(std::string_view path) {
  std::vector<std::string_view> parts = split(path, '/');
  std::erase_if(parts, [](std::string_view part) { return part.empty() || part == "."; });
  if (parts.empty() || parts.back() == "..") return "";
  const bool leads_elsewhere = path.starts_with('/') || std::ranges::count(parts, "..") > 0;
  return leads_elsewhere ? std::string(parts.back()) : join(parts, "/");
}

bool is_name_in_folder(std::string_view name) {
  return !name.empty() && name.find('\0') == std::string_view::npos && name_in_folder(name) == name;
}

bool is_part_of_libc(std::string_view library) {
  constexpr auto kParts = std::to_array<std::string_view>(
      {"libc.so.*", "libm.so.*", "libmvec.so.*", "libpthread.so.*", "libdl.so.*", "librt.so.*",
       "libutil.so.*", "libresolv.so.*", "libanl.so.*", "ld-linux*", "ld64.so.*"});
  return matches_any(kParts, library);
}

}  // namespace rankrun::plan
