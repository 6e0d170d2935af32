// What rankrun reads out of a rank's memory.
#include <algorithm>
#include <cstring>

#include "base/python_frames.h"
#include "target.h"

namespace rankrun::fuzz {
namespace {

constexpr size_t kMemorySize = 1024;

// Every address lies in it, and every number is small, so any pointer leads to another part of it.
void fuzz_python_frames(std::string_view input) {
  if (input.size() < 2) return;
  const int version = 10 + static_cast<uint8_t>(input[0]) % 5;
  std::string memory(input.substr(1));
  memory.resize(kMemorySize);
  size_t bytes_read = 0;
  const ReadMemory read = [&](uint64_t address, std::span<char> into) {
    bytes_read += into.size();
    for (size_t i = 0; i < into.size(); ++i) into[i] = memory[(address + i) % kMemorySize];
    return address < (uint64_t{1} << 40);
  };
  const auto calls = read_python_calls(read, {0, version}, static_cast<uint8_t>(input.back()));
  require(bytes_read <= kMaxPythonBytesRead, "it reads no more than its limit");
  if (calls)
    require(join_python_calls({}, *calls).size() <= kMaxPythonFrames, "the stack is within its limit");
}

// In which every pointer and offset is 8, but for the mark of 3.13, and every text is ASCII.
std::string memory_of_eights(char version) {
  std::string memory = "xdebugpy";
  while (memory.size() < kMemorySize)
    memory += std::string(1, memory.size() == 40 ? 0x68 : 0x08) + std::string(7, '\0');
  return version + memory + '\x08';
}

void fuzz_symbols(std::string_view input) {
  // The C++ runtime's own demangler is not ours to fuzz.
  if (!input.starts_with("_Z")) require(readable_name(input).size() <= input.size(), "a name does not grow");
}

}  // namespace

std::vector<Target> memory_targets() {
  return {{"python-frames",
           fuzz_python_frames,
           {memory_of_eights(0), memory_of_eights(1), memory_of_eights(2), memory_of_eights(3),
            memory_of_eights(4)},
           "xdebugpy \x64 \x68 \xf0"},
          {"symbols", fuzz_symbols, {"__mesh_MOD_refine", "mesh_mp_refine_@V1"}, "_MOD_ _mp_ __ @"}};
}

}  // namespace rankrun::fuzz
