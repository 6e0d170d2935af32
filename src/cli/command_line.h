// The way into this folder: turns a command line into a Request, and makes the text of --help.
//
// First a Dialect is chosen (cli/dialect_choice.h). Each option is looked up in
// that dialect's table, and its action edits the Request. Nothing here makes a system call: the caller's
// variables and a way to read files are arguments. Whether the hosts exist or the ranks fit is for the
// planning to find.
#pragma once

#include <string>
#include <vector>

#include "cli/options.h"

namespace rankrun::cli {

// `invoked_as` is argv[0], and `arguments` follow it. Options end at the program's name, or at "--".
// `defaults` is the request before any option is applied. `read_file` fetches app files, rank files and the
// like, and `files` finds the MPI that is in use.
Result<Request> parse_command_line(std::string_view invoked_as, const std::vector<std::string>& arguments,
                                   const Environment& caller, Request defaults = {},
                                   FileReader read_file = {}, const FileLookup& files = {});

// Applies one of rankrun's own options, such as "--grace", as if it came last on the command line.
Result<> apply_option(Request& request, const Environment& caller, std::string_view name,
                      std::optional<std::string_view> value);

// A line of help for each option, with the text in column `width`.
std::string option_lines(std::span<const Option> options, size_t width);
// What --help and --version print.
std::string information_text(const Request& request);

}  // namespace rankrun::cli
