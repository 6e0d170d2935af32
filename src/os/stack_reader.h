// Reads the stacks of running processes with elfutils' libdw, which is loaded on first use.
//
// The agent does this itself, because under Yama's ptrace scope 1 only an ancestor may trace a process.
#pragma once

#include <sys/types.h>

#include <memory>
#include <string>
#include <vector>

#include "base/error.h"

namespace rankrun::os {

// One call. `file` and `line` are known only from debug information.
struct StackFrame {
  std::string function;
  std::string file;
  int line = 0;
};

// Make one with create(), which fails where libdw is not installed, and call read() for each process. One
// reader serves many processes, and reads each library's symbols once.
class StackReader {
 public:
  static Result<std::unique_ptr<StackReader>> create();
  virtual ~StackReader() = default;

  // The main thread's, innermost first. The process is stopped only while it is unwound.
  virtual Result<std::vector<StackFrame>> read(pid_t pid) = 0;
};

}  // namespace rankrun::os
