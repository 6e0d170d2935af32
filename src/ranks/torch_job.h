// What torchrun does for its workers: their variables, the port at which they meet, and the files in which
// they leave an exception (docs/environment.md).
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "os/fd.h"
#include "plan/rank_environment.h"
#include "wire/ending.h"

namespace rankrun::ranks {

struct MasterPort {
  uint16_t number = 0;
  os::Fd claim;  // While this is open, no other job on the host gets the number.
};

// On rank 0's host: the caller's MASTER_PORT if it can serve, or else another.
Result<MasterPort> choose_master_port(const plan::JobSpec& spec, std::vector<Error>& warnings);

// `directory` is the job's own on this host. While it is empty, no error file is named.
std::vector<plan::VariableEdit> torch_variables(const plan::JobSpec& spec, const plan::RankPlace& place,
                                                uint16_t port, const std::string& directory);

// None unless the rank has written the whole of it.
std::optional<wire::RankError> read_error_file(const std::string& directory, Rank rank);

}  // namespace rankrun::ranks
