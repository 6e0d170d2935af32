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

// These two fork a process that runs `body` in a session of its own, with every signal blocked, and without
// this process's stdin or the descriptors that it has inherited.
//
// A companion keeps stdout and stderr, and is sent `signal_number` when this process ends.
Result<> fork_companion(std::string_view name, int signal_number, const std::function<void()>& body);
// A daemon keeps neither, and is no descendant of this process.
Result<> fork_daemon(std::string_view name, const std::function<void()>& body);

// The kernel kills that process group when these are closed, and so when this process ends in whatever way.
// They are empty if there are no descriptors left.
std::pair<Fd, Fd> tie_group_to_this_process(pid_t group);

void block_all_signals();

}  // namespace rankrun::os
