// A copy of this process, forked to do work that could block or that must outlast it.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string_view>

#include "os/fd.h"

namespace rankrun::os {

struct HelperProcess {
  pid_t pid = 0;
  Fd socket;  // SOCK_SEQPACKET; the helper has the other end
};

// The helper runs `body` with its end of the socket, and exits. ps shows it as `name`. It has every signal
// blocked, /dev/null as stdout and stderr, and none of this process's private descriptors. It is killed if
// this process dies, until it calls outlive_parent().
Result<HelperProcess> fork_helper(std::string_view name, const std::function<void(int socket)>& body);
void outlive_parent();

}  // namespace rankrun::os
