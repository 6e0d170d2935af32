// The names of signals, for messages and for what a user types.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace rankrun {

// "signal 11, SIGSEGV (segmentation fault)", or "signal 40" for one without a name.
std::string signal_text(int number);

// The signal that "USR1", "sigusr1" or "10" stands for.
std::optional<int> parse_signal(std::string_view text);

}  // namespace rankrun
