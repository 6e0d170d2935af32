// Reads from a 64-bit ELF program what it needs in order to start, so that rankrun can tell which MPI it uses
// and why it does not run. A file that is unreadable or of another kind gives an empty answer, never an
// error.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/environment.h"

namespace rankrun::os {

// The dynamic loader that it names.
std::optional<std::string> elf_loader(const std::string& path);
// The libraries that it names itself.
std::vector<std::string> elf_needed(const std::string& path);
// Where a library's exported symbol lies, from the address at which the library is loaded.
std::optional<uint64_t> elf_symbol(const std::string& path, std::string_view name);
// The address that its first page asks for: 0 unless it is a program that cannot be moved.
uint64_t elf_first_address(const std::string& path);

// Every library that the loader would load for it, by name, with its path, which is empty if it is not found.
// It costs as much as starting the program. Nothing is listed where the loader cannot be asked.
// `too_old` gets the names of those that are found, but lack a version of their symbols that is needed.
std::map<std::string, std::string> resolve_libraries(const std::string& path, const Environment& environment,
                                                     const std::string& directory,
                                                     std::set<std::string>* too_old = nullptr);

}  // namespace rankrun::os
