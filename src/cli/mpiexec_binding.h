// Reads the ways in which Hydra and PALS name CPUs, memory and GPUs. The actions have the form of
// Option::apply, and keep what they read in Parsing::mpiexec. settle_binding() is called once, after the last
// option, and chooses among those and Intel's variables (cli/intel_pinning.h).
#pragma once

#include "cli/options.h"

namespace rankrun::cli::mpiexec {

// Hydra's.
Result<> bind_to(Parsing& parsing, std::string_view value);
Result<> map_by(Parsing& parsing, std::string_view value);
Result<> bind_memory_by_policy(Parsing& parsing, std::string_view value);
Result<> set_gpus_per_process(Parsing& parsing, std::string_view value);

// PALS's. Intel MPI has a -cpu-bind too.
Result<> set_depth(Parsing& parsing, std::string_view value);
Result<> bind_cpus(Parsing& parsing, std::string_view value);
Result<> bind_memory(Parsing& parsing, std::string_view value);
Result<> bind_gpus(Parsing& parsing, std::string_view value);

Result<> settle_binding(Parsing& parsing);

// What follows "binding=" in a host file, which is read after the command line. The result names no host yet.
Result<plan::BindingOfHosts> read_host_binding(const HydraBindingGuides& guides, std::string_view value);

// The most ranks that one list may name CPUs for.
inline constexpr size_t kMaxListedRanks = 65536;

// "0x3,c": a set for each hexadecimal mask.
Result<std::vector<IdSet>> mask_list_value(std::string_view text);

}  // namespace rankrun::cli::mpiexec
