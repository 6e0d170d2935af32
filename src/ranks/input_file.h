// Describes the file behind the caller's stdin, and finds it again on another host (plan::InputFile).
#pragma once

#include "os/fd.h"
#include "plan/job_spec.h"

namespace rankrun::ranks {

// Nothing unless `fd` is a plain file that has a name and is not empty.
std::optional<plan::InputFile> describe_input_file(int fd);

// Open at the caller's offset. Empty if this host does not have that very file.
os::Fd open_input_file(const plan::InputFile& file);
// How far the readers of such a descriptor have got beyond the caller's offset.
uint64_t used_of_input_file(const plan::InputFile& file, const os::Fd& opened);

}  // namespace rankrun::ranks
