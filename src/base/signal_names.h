#pragma once

#include <string>

namespace rankrun {

// "signal 11, SIGSEGV (segmentation fault)".
std::string signal_text(int number);

}  // namespace rankrun
