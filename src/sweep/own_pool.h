// The pool that a sweep starts for itself. It is a process of its own, so that it forks keepers at the same
// cost however long the list of jobs is, and ends the ranks if the sweep is killed.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/environment.h"
#include "os/fd.h"

namespace rankrun::sweep {

// rankctl runs as that pool when this is its first argument. A descriptor's number and the pool's options
// follow.
inline constexpr std::string_view kOwnPoolFlag = "--sweep-pool";

class OwnPool {
 public:
  // Returns once the pool is open. If it cannot be opened it has said why, and the error has only a status.
  static Result<OwnPool> start(const std::vector<std::string>& options, const Environment& environment);

  const std::string& name() const { return name_; }
  // Returns once it has gone.
  void end();

 private:
  pid_t pid_ = 0;
  os::Fd socket_;
  std::string name_;
};

}  // namespace rankrun::sweep
