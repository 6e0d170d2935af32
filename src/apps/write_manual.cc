// write_manual TEMPLATE OUTPUT: makes a man page, a completion script or the options page, during the build.
#include <unistd.h>

#include "manual/parts.h"
#include "os/fd.h"
#include "os/files.h"

namespace rankrun {
namespace {

Result<> write_manual(const std::vector<std::string>& paths) {
  constexpr size_t kLargestTemplate = 1 << 20;
  if (paths.size() != 2) return fail("write_manual needs a template and an output file");
  RANKRUN_ASSIGN(const std::string text, os::read_file(paths[0], kLargestTemplate));
  RANKRUN_ASSIGN(const std::string filled, manual::fill_template(text));
  os::make_parent_directories(paths[1]);
  return os::replace_file(paths[1], filled);
}

}  // namespace
}  // namespace rankrun

int main(int argc, char** argv) {
  const auto outcome = rankrun::write_manual({argv + std::min(argc, 1), argv + argc});
  if (!outcome) rankrun::os::write_all(STDERR_FILENO, rankrun::render(outcome.error()));
  return outcome ? 0 : 1;
}
