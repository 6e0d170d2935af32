#include "ctl/commands.h"

namespace rankrun::ctl {

Result<int> run_policy(const Arguments& /*arguments*/) { return fail("rankctl policy needs a command"); }

}  // namespace rankrun::ctl
