#pragma once

#include <string>
#include <vector>

#include "cli/request.h"

namespace rankrun::cli {

// `arguments` are those after rankrun's own name. Options end at the program's name, or at "--".
Result<Request> parse_command_line(const std::vector<std::string>& arguments, const Environment& caller);

std::string help_text();

}  // namespace rankrun::cli
