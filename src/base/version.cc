#include "base/version.h"

namespace rankrun {

std::string_view version() { return RANKRUN_VERSION; }

}  // namespace rankrun
