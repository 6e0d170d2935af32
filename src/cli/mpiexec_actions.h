// The actions of mpiexec's options and variables, but for binding (cli/mpiexec_binding.h). Each has the form
// of Option::apply. What needs the whole command line goes to Parsing::mpiexec, and the dialect's `finish`
// calls the settle_*() functions for it.
#pragma once

#include "cli/options.h"

namespace rankrun::cli::mpiexec {

// "0", "no", "off", "false", "disable" and the like.
bool is_off(std::string_view value);

// Hosts.
Result<> add_host_list(Parsing& parsing, std::string_view value);
Result<> add_hosts_of_program(Parsing& parsing, std::string_view value);
Result<> add_host_file(Parsing& parsing, std::string_view value);
Result<> add_machine_file(Parsing& parsing, std::string_view value);
Result<> set_ranks_per_turn(Parsing& parsing, std::string_view value);
// A number, "all" or "allcores". An option beats it wherever it stands.
Result<> set_default_ranks_per_turn(Parsing& parsing, std::string_view value);
Result<> use_rank_map(Parsing& parsing, std::string_view value);
Result<> order_hosts(Parsing& parsing, std::string_view value);
Result<> set_resource_manager(Parsing& parsing, std::string_view value);
Result<> set_universe_size(Parsing& parsing, std::string_view value);
void settle_hosts(Parsing& parsing);

// Reaching hosts.
Result<> set_start_method(Parsing& parsing, std::string_view value);
Result<> set_start_command(Parsing& parsing, std::string_view value);
Result<> set_start_arguments(Parsing& parsing, std::string_view value);
Result<> set_interface(Parsing& parsing, std::string_view value);
Result<> set_port_range(Parsing& parsing, std::string_view value);
void settle_start(Parsing& parsing);

// The ranks' environment. `value` is the second word of "NAME VALUE".
Result<> set_variable_of(ProgramRequest& program, std::string_view name, std::string_view value);
// `names` has commas between patterns.
Result<> inherit_only(ProgramRequest& program, std::string_view names);
Result<> withhold(ProgramRequest& program, std::string_view names);
Result<> extend_path_of_all(Parsing& parsing, std::string_view value);
// Adds a library to LD_PRELOAD: the one that `variable` names, or else `library`.
Result<> preload(Parsing& parsing, std::string_view library, std::string_view variable = {});
Result<> set_umask(Parsing& parsing, std::string_view value);
// Called after settle_binding(), which reads variables that this may withhold.
Result<> settle_variables(Parsing& parsing);

// Input, output and the end.
// Turns one of Hydra's patterns into one of plan/output_pattern.h.
Result<std::string> translated_pattern(std::string_view text);
Result<> set_input_ranks(Parsing& parsing, std::string_view value);
Result<> set_time_limit(Parsing& parsing, std::string_view value);
void settle_labels(Parsing& parsing);

}  // namespace rankrun::cli::mpiexec
