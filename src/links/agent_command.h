// The command line that starts an agent. It never holds the key, or anything of the job.
//
//   rankrun --agent                        greets on stdout, then reads its ticket from stdin
//   rankrun --agent --copied               the same, in a copy: see links/agent_copy.h
//   rankrun --agent --may-listen           the same; but with no stdin it prints a ticket, and awaits a call
//   rankrun --agent --name-from VARIABLE   reads a shared ticket from stdin; the variable names its host
//   rankrun --agent --ticket NAME FILE...  reads a shared ticket from the first file that is there
#pragma once

#include <string>
#include <vector>

#include "plan/tree_settings.h"

namespace rankrun::links {

inline constexpr std::string_view kAgentFlag = "--agent";
inline constexpr std::string_view kNameFromFlag = "--name-from";
inline constexpr std::string_view kTicketFlag = "--ticket";
inline constexpr std::string_view kMayListenFlag = "--may-listen";

// `ticket_files` are ignored by the starters that can carry input.
Result<std::vector<std::string>> agent_command(const plan::TreeSettings& settings,
                                               const plan::AgentTarget& target,
                                               const std::vector<std::string>& ticket_files);

// The starter's command that runs `remote` there.
Result<std::vector<std::string>> command_on_host(const plan::StartMethod& method,
                                                 const plan::AgentTarget& target,
                                                 const std::vector<std::string>& remote);

// For a starter's command that has ended, although its agent never answered.
Error early_exit_error(const plan::TreeSettings& settings, int wait_status);

}  // namespace rankrun::links
