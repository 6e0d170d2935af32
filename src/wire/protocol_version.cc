#include "wire/protocol_version.h"

namespace rankrun::wire {

std::string_view protocol_version() { return RANKRUN_PROTOCOL_VERSION; }

}  // namespace rankrun::wire
