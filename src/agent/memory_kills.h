// Tells whether a rank's SIGKILL came from the kernel, for lack of memory.
//
// The kernel only counts its kills. An agent can hold many jobs, so each kill is used to explain one death.
#pragma once

#include <cstdint>
#include <string>

namespace rankrun::agent {

// `earlier_kills` is os::out_of_memory_kills() from when the rank started. Empty if nothing points to memory.
std::string claim_memory_kill(uint64_t earlier_kills, uint64_t peak_memory_kib);

}  // namespace rankrun::agent
