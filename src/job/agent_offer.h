// What is said to a host that lacks this build of rankrun, so that its sh takes a copy and runs it.
//
//   host     rankrun-copy shell              sh is running, and reads its commands from stdin
//   parent   the script
//   host     rankrun-copy ready LIBC         it has an open file with room, from which programs may run
//   parent   the program's bytes
//   host     the agent's greeting            the bytes had the right checksum, and now run as the agent
//
// In place of either of its last two lines, the host may say "rankrun-copy WHAT DETAILS", and exit. The file
// loses its name before the first byte comes, so it goes when its last process does, however that ends.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace rankrun::job {

// The descriptor through which the copy is executed, as /proc/self/fd/9.
inline constexpr int kCopyDescriptor = 9;

// The sum that POSIX's cksum prints.
class Checksum {
 public:
  void add(std::string_view bytes);
  uint32_t value() const;
  uint64_t size() const { return size_; }

 private:
  uint32_t crc_ = 0;
  uint64_t size_ = 0;
};

// The command that the host's login shell is given.
std::vector<std::string> copying_shell_command();

// Whether a command that ended with this status and stderr has found no rankrun at `path` that can run there.
bool shows_lack_of_agent(int exit_status, std::string_view errors, std::string_view path);

inline constexpr size_t kRandomBytesOfScript = 48;

// `system` is this host's, as "uname -sm" prints it. `random` makes names that nobody can guess.
std::string copying_script(std::string_view system, const Checksum& program, std::string_view random,
                           std::string_view agent_flags);

// The rest of the last whole line in `output` that begins "rankrun-copy WHAT".
std::optional<std::string_view> copy_remark(std::string_view output, std::string_view what);

// Why a host that has run the script has no agent, if its stdout and stderr tell.
std::optional<Error> explain_failed_copy(std::string_view output, std::string_view errors,
                                         std::string_view system);

}  // namespace rankrun::job
