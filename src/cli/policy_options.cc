#include "cli/options.h"

namespace rankrun::cli {

std::span<const Option> policy_options() { return {}; }

}  // namespace rankrun::cli
