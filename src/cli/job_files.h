// The files that other launchers take a part of the job from. None can lead to itself.
#pragma once

#include <functional>

#include "cli/options.h"

namespace rankrun::cli {

inline constexpr size_t kMaxJobFileSize = size_t{16} << 20;

// Whether it is an error for a file to have nothing but blank lines and comments.
enum class EmptyFile : uint8_t { kRefused, kAllowed };

// Calls `use` with each line that is neither blank nor a '#' comment. A last backslash continues a line.
// Errors name the file and the line.
Result<> for_each_line(const Parsing& parsing, std::string_view path,
                       const std::function<Result<>(std::string_view line)>& use,
                       EmptyFile empty = EmptyFile::kRefused);

// Open MPI's "rank 0=n1 slot=1:0-2". It gives the request its order of hosts, and its CPUs.
Result<> read_rank_file(Parsing& parsing, std::string_view path);

// For an error about a file, to follow an option's name.
inline Result<> as_option_error(Result<> outcome) {
  if (!outcome) outcome.error().message.insert(0, "failed: ");
  return outcome;
}

}  // namespace rankrun::cli
