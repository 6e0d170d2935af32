// Reads the stacks of running processes with elfutils' libdw, which is loaded on first use.
//
// The agent does this itself, because under Yama's ptrace scope 1 only an ancestor may trace a process.
#pragma once

#include <sys/types.h>

#include <memory>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/frame.h"

namespace rankrun::os {

struct Stack {
  std::vector<Frame> frames;  // outermost first, with Python's among them
  std::string remark;         // why it has no Python frames, if it is of an interpreter
};

// Make one with create(), which fails where libdw is not installed, and call read() for each process. One
// reader serves many processes, and reads each library's symbols once.
class StackReader {
 public:
  static Result<std::unique_ptr<StackReader>> create();
  virtual ~StackReader() = default;

  // One for each of the process's `threads`. Each is stopped only while it is unwound.
  virtual std::vector<Result<Stack>> read(pid_t pid, const std::vector<pid_t>& threads) = 0;
  // For a thread that the caller traces, and that is stopped as it exits. If it does so from the handler of a
  // signal, the stack ends where that signal came.
  virtual Result<Stack> read_dying(pid_t pid, pid_t thread) = 0;
};

}  // namespace rankrun::os
