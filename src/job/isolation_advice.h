// Says what a container has cut a rank off from, and what to try (docs/containers.md).
//
// Namespaces alone prove nothing: Open MPI gets by without its neighbours' memory, and MPICH without the
// host's network. So a failure is put down to them only if the rank's own complaint fits.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "wire/isolation.h"

namespace rankrun::job {

// Each gives a sentence for the fact and one for the remedy, or nothing if there is no such barrier.
std::string wire_up_barrier_text(const wire::Isolation& isolation);
std::string memory_barrier_text(const wire::Isolation& isolation);

// For a rank that ran `command`, wrote `last_words` and failed. Empty if nothing points to a container.
std::string container_advice(const wire::Isolation& isolation, std::span<const std::string> command,
                             std::string_view last_words);

}  // namespace rankrun::job
