#pragma once

#include <string_view>

namespace rankrun {

// The release, as --version prints it. Processes compare wire::protocol_version(), which is stricter.
std::string_view version();

}  // namespace rankrun
