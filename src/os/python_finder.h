// Finds the CPython interpreter in another process, for base/python_frames.h.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>

#include "base/python_frames.h"

namespace rankrun::os {

class PythonFinder {
 public:
  struct Interpreter {
    std::string path;               // of the program or library that holds it
    Result<PythonRuntime> runtime;  // or why its frames cannot be read
  };

  // None if the process has none. What is learnt of a file serves the next process too.
  std::optional<Interpreter> find(pid_t pid);

 private:
  struct Symbols {
    std::optional<uint64_t> runtime;
    std::optional<uint64_t> version;
    bool is_3_10_or_later = false;
    uint64_t first_address = 0;  // that the file asks for: 0 unless it is a program that cannot be moved
  };

  const Symbols& symbols_of(pid_t pid, const std::string& path);

  std::map<std::string, Symbols> files_;
};

// It needs the right to trace the process.
ReadMemory memory_of(pid_t pid);
// In the process's own pid namespace.
uint32_t own_id_of_thread(pid_t pid, pid_t thread);

}  // namespace rankrun::os
