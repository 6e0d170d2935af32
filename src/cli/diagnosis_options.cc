#include "cli/options.h"

namespace rankrun::cli {

std::span<const Option> diagnosis_options() { return {}; }

}  // namespace rankrun::cli
