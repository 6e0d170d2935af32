#pragma once

#include <functional>

namespace rankrun::os {

// Runs `body` on a detached thread. Gives 0 or an errno.
int start_thread(std::function<void()> body);

}  // namespace rankrun::os
