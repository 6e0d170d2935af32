#pragma once

#include <string_view>

namespace rankrun {

// Front end and agents must have the same version: the wire format changes freely between versions.
std::string_view version();

}  // namespace rankrun
