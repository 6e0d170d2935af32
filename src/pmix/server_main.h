// The PMIx server process, rank-pmix: the only one of rankrun's that runs libpmix as a server. An agent
// starts one for each launch whose ranks speak PMIx (see server_process.h), as
//
//   rankrun --pmix-server FD
//
// Its stdin is a socket on which it trades the messages of pmix/messages.h with the agent. Over FD it is
// handed each job's sockets. It serves until the agent kills it.
#pragma once

#include <string_view>

namespace rankrun::pmix {

inline constexpr std::string_view kServerFlag = "--pmix-server";
inline constexpr std::string_view kServerProcessName = "rank-pmix";

// Every program that can hold an agent calls this at its start. It does not return if the flag is given.
void act_as_server_if_asked(int count, char** arguments);

}  // namespace rankrun::pmix
