#include "os/python_finder.h"

#include <sys/uio.h>

#include <charconv>

#include "base/format.h"
#include "base/text.h"
#include "os/elf.h"
#include "os/files.h"

namespace rankrun::os {

ReadMemory memory_of(pid_t pid) {
  return [pid](uint64_t address, std::span<char> into) {
    const iovec local{into.data(), into.size()};
    const iovec remote{reinterpret_cast<void*>(address), into.size()};  // NOLINT(performance-no-int-to-ptr)
    return process_vm_readv(pid, &local, 1, &remote, 1, 0) == std::ssize(into);
  };
}

uint32_t own_id_of_thread(pid_t pid, pid_t thread) {
  const std::string status = read_system_file(format("/proc/{}/task/{}/status", pid, thread));
  for (const std::string_view line : split(status, '\n')) {
    if (line.starts_with("NSpid:")) return parse_integer<uint32_t>(words(line).back()).value_or(thread);
  }
  return thread;
}

const PythonFinder::Symbols& PythonFinder::symbols_of(pid_t pid, const std::string& path) {
  const auto [entry, is_new] = files_.try_emplace(path);
  if (!is_new) return entry->second;
  const std::string file = format("/proc/{}/root{}", pid, path);  // it may be in a container
  if (const auto runtime = elf_symbol(file, "_PyRuntime")) {
    entry->second = {runtime, elf_symbol(file, "Py_Version"), elf_symbol(file, "Py_NewRef").has_value(),
                     elf_first_address(file)};
  }
  return entry->second;
}

std::optional<PythonFinder::Interpreter> PythonFinder::find(pid_t pid) {
  const std::string maps = read_system_file(format("/proc/{}/maps", pid));
  std::optional<Interpreter> unknown;
  bool is_program = true;
  for (const std::string_view line : split(maps, '\n')) {
    const size_t slash = line.find('/');
    if (slash == std::string_view::npos) continue;
    const std::string path(line.substr(slash));
    const bool has_name =
        matches_any(std::array{"python*", "libpython*", "pypy*", "libpypy*"}, base_name(path));
    // Any program may have the interpreter linked in. A file's first line is where it is loaded.
    if ((!std::exchange(is_program, false) && !has_name) || words(line).at(2) != "00000000") continue;
    const Symbols& symbols = symbols_of(pid, path);
    if (!symbols.runtime) {
      if (has_name)
        unknown = {"", fail(format("{} is not a CPython from 3.10 to 3.14", in_quotes(base_name(path))))};
      continue;
    }
    if (!symbols.is_3_10_or_later) return Interpreter{"", fail("its Python is older than 3.10")};
    uint64_t start = 0;
    std::from_chars(std::to_address(line.begin()), std::to_address(line.end()), start, 16);
    const uint64_t bias = start - symbols.first_address;
    // As 0x030b02f0 for 3.11.2, from its low byte on. 3.10 does not have it.
    std::array<char, 4> version{0, 0, 10, 3};
    if (symbols.version && !memory_of(pid)(bias + *symbols.version, version))
      return Interpreter{"", fail("its memory cannot be read")};
    return Interpreter{path, PythonRuntime{bias + *symbols.runtime, static_cast<uint8_t>(version[2])}};
  }
  return unknown;
}

}  // namespace rankrun::os
