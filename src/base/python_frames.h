// Reads the Python frames of one thread out of the memory of a CPython process, for versions 3.10 to 3.14 on
// 64 bits.
//
// That memory may hold anything. So no pointer is followed more than a bounded number of times, and a read
// that fails ends the stack there. It makes no system call itself.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "base/error.h"
#include "base/frame.h"

namespace rankrun {

inline constexpr size_t kMaxPythonFrames = 256;
inline constexpr size_t kMaxPythonThreads = 4096;
inline constexpr size_t kMaxPythonBytesRead = size_t{16} << 20;

// Fills `into` from the process's `address`, and says whether it could.
using ReadMemory = std::function<bool(uint64_t address, std::span<char> into)>;

struct PythonRuntime {
  uint64_t address = 0;  // of _PyRuntime
  int minor_version = 0;
};

// The frames that one call of the interpreter's C function _PyEval_EvalFrameDefault is running, innermost
// first.
using PythonCall = std::vector<Frame>;

// Innermost first. None for a thread that runs no Python. `thread` is its id as the process itself sees it.
Result<std::vector<PythonCall>> read_python_calls(const ReadMemory& read, PythonRuntime runtime,
                                                  uint32_t thread);

// Puts each call's frames after the C frame that runs them. Both are innermost first.
std::vector<Frame> join_python_calls(std::vector<Frame> native, const std::vector<PythonCall>& calls);

}  // namespace rankrun
