// Tells rankrun, where it stands in PATH under another launcher's name, from that launcher itself.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/environment.h"

namespace rankrun::starters {

// Whether the file is a rankrun, of this installation or another.
bool is_rankrun(const std::string& path);

// The absolute path of the first command of that name in PATH that is not a rankrun.
std::optional<std::string> find_real_command(const Environment& environment, std::string_view name);

// A value of PATH, with the folders in which rankrun stands for other launchers moved to the end.
std::string with_real_launchers_first(std::string_view path);

}  // namespace rankrun::starters
