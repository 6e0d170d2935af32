// The actions that more than one dialect's option table uses. Each has the form of Option::apply: it checks
// `value`, and stores it in the Parsing. Errors are written to follow the option's name.
//
// The rank count, the directory, PATH and add_program_hosts() hold for the program whose options are being
// read. The others hold for the whole job.
#pragma once

#include "cli/options.h"

namespace rankrun::cli::action {

// For an option that is harmless to ignore, and for one that is not.
Result<> ignore(Parsing& parsing, std::string_view value);
Result<> refuse(Parsing& parsing, std::string_view value);

Result<> set_rank_count(Parsing& parsing, std::string_view value);
// 0 stands for the default.
Result<> set_rank_count_or_default(Parsing& parsing, std::string_view value);
Result<> set_ranks_per_host(Parsing& parsing, std::string_view value);
Result<> set_cpus_per_rank(Parsing& parsing, std::string_view value);
Result<> set_gpus_per_rank(Parsing& parsing, std::string_view value);
Result<> add_hosts(Parsing& parsing, std::string_view value);
Result<> add_program_hosts(Parsing& parsing, std::string_view value);
Result<> add_host_file(Parsing& parsing, std::string_view value);
Result<> leave_out_own_host(Parsing& parsing, std::string_view value);
Result<> oversubscribe(Parsing& parsing, std::string_view value);
Result<> set_directory(Parsing& parsing, std::string_view value);
// Puts `value` before the caller's PATH.
Result<> extend_program_path(Parsing& parsing, std::string_view value);
Result<> set_ssh(Parsing& parsing, std::string_view value);
// 0 stands for no limit.
Result<> set_timeout(Parsing& parsing, std::string_view value);
Result<> keep_going(Parsing& parsing, std::string_view value);
Result<> report_bindings(Parsing& parsing, std::string_view value);
Result<> be_verbose(Parsing& parsing, std::string_view value);
Result<> print_version(Parsing& parsing, std::string_view value);
Result<> print_help(Parsing& parsing, std::string_view value);

// For a variable, or a line of a settings file, that cannot be obeyed. `setting` names it. The launch goes
// on, and prints "warning: SETTING is ignored: REASON" once.
void warn(Parsing& parsing, std::string_view setting, std::string_view reason);

// "NAME=VALUE", or "NAME" for the caller's value.
Result<> set_variable(ProgramRequest& program, const Environment& caller, std::string_view text);
void prepend_to_path(ProgramRequest& program, const Environment& caller, std::string_view name,
                     std::string_view directory);
// Applies the value of one of the caller's variables as an option's, if it is set and not empty.
Result<> apply_variable(Parsing& parsing, std::string_view name,
                        Result<> (*apply)(Parsing&, std::string_view));

}  // namespace rankrun::cli::action
