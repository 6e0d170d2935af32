// What two rankrun processes compare before they exchange messages.
#pragma once

#include <string_view>

namespace rankrun::wire {

// The release and a hash of every header that defines a message, as in "0.2.0+1a2b3c4d". Two builds of one
// release can differ, and would then misread each other.
std::string_view protocol_version();

}  // namespace rankrun::wire
