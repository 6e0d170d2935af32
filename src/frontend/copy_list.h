// Finds on the launch host all that a job is to bring along. Everything here may block on a file system.
#pragma once

#include <map>
#include <string>

#include "plan/job_spec.h"
#include "wire/copies.h"

namespace rankrun::frontend {

inline constexpr size_t kMaxCopiedItems = 100'000;
inline constexpr size_t kMaxCopiedDepth = 64;

// The sources of the programs that a launch has copied so far, by the last part of their names. A rank that
// spawns its own program may give the path of its copy, which means nothing here.
using CopiedPrograms = std::map<std::string, std::string, std::less<>>;

// Whether what the user has named is there. It costs a system call or two for each.
Result<> check_copy_sources(const plan::JobSpec& spec);

Result<wire::CopyList> list_copies(const plan::JobSpec& spec, const CopiedPrograms& earlier);

// Fails unless the open file is still the one that `item` describes.
Result<> check_unchanged(int fd, const wire::CopyItem& item);

}  // namespace rankrun::frontend
