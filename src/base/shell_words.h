// Converts between a command as one line of text and as a list of words. Nothing here runs a shell or expands
// anything.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace rankrun {

// Splits at white space, honouring quotes and backslashes as sh does.
Result<std::vector<std::string>> split_command(std::string_view command);

// Up to the first word that begins with an unquoted '#'.
std::string_view without_comment(std::string_view command);

// One word that sh, csh and fish all read back as `word`. Control characters have no such spelling.
Result<std::string> escape_for_any_shell(std::string_view word);

// For a message: the command as a user could paste it into sh.
std::string command_text(const std::vector<std::string>& command);

}  // namespace rankrun
