// Changes this process's own environment, for policy rules of agent scope.
#pragma once

#include "base/environment.h"

namespace rankrun::os {

// Makes `wanted` this process's environment: for getenv, for its children, and, where the kernel has
// PR_SET_MM_MAP, in /proc/PID/environ.
void replace_own_environment(const Environment& wanted);

// Unsets it, and overwrites the copy that /proc/PID/environ shows.
void erase_own_variable(const char* name);

}  // namespace rankrun::os
