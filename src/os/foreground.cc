#include "os/foreground.h"

#include <spawn.h>

#include <csignal>

#include "base/text.h"
#include "os/fd.h"

namespace rankrun::os {

Result<pid_t> start_in_foreground(const std::vector<std::string>& command, const Environment& environment) {
  const auto pointers_to = [](const std::vector<std::string>& strings) {
    std::vector<char*> pointers(strings.size() + 1);
    for (size_t i = 0; i < strings.size(); ++i) pointers[i] = const_cast<char*>(strings[i].c_str());
    return pointers;
  };
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, command[0].c_str(), nullptr, &attributes, pointers_to(command).data(),
                                 pointers_to(environment.entries()).data());
  posix_spawnattr_destroy(&attributes);
  if (error == 0) return pid;
  return fail(system_failure("run " + in_quotes(command[0]), error).value().message, "",
              error == ENOENT ? kStatusNotFound : kStatusNotExecutable);
}

}  // namespace rankrun::os
