// Readers for the values that both mpirun's options and Open MPI's parameters take, such as
// "socket:PE=2:SPAN". Each has the form of Option::apply. A value that is refused in part is not
// applied at all, except by set_runtime_options().
//
// Versions 4 and 5 differ in their words, and these take both. As there, a word may be in either case, and
// cut short.
#pragma once

#include "cli/options.h"

namespace rankrun::cli::open_mpi {

inline plan::open_mpi::Rules& rules_of(Parsing& parsing) { return *parsing.request.open_mpi; }

// "1", "true", "yes" and the like.
Result<bool> switch_value(std::string_view text);

Result<> map_by(Parsing& parsing, std::string_view text);
// The same for a parameter. Its policy and its PE hold only if no option calls override_default_mapping(),
// before or after.
Result<> set_default_mapping(Parsing& parsing, std::string_view text);
void override_default_mapping(Parsing& parsing);
Result<> rank_by(Parsing& parsing, std::string_view text);
Result<> bind_to(Parsing& parsing, std::string_view text);
// "0-3,8", with ":HWTCPUS" or ":CORECPUS" after it or not.
Result<> set_cpu_list(Parsing& parsing, std::string_view text);
// "cores", "hwthreads", "sockets", "numas" or a number.
Result<> set_default_slots(Parsing& parsing, std::string_view text);

// Version 5's --output, --display and --runtime-options.
Result<> set_output(Parsing& parsing, std::string_view text);
Result<> set_display(Parsing& parsing, std::string_view text);
Result<> set_runtime_options(Parsing& parsing, std::string_view text);
// A directory in version 4, and the start of the files' names in 5.
Result<> set_output_filename(Parsing& parsing, std::string_view text);
void tag_output(Parsing& parsing);

}  // namespace rankrun::cli::open_mpi
