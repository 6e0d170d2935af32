#include "links/agent_command.h"

#include <sys/wait.h>

#include "base/shell_words.h"
#include "os/spawn.h"

namespace rankrun::links {

Result<std::vector<std::string>> agent_command(const plan::TreeSettings& settings,
                                               const plan::AgentTarget& target,
                                               const std::vector<std::string>& ticket_files) {
  const plan::StartMethod& method = settings.method;
  std::vector<std::string> agent{settings.agent_path, std::string(kAgentFlag)};
  if (method.is_collective()) {
    agent.insert(agent.end(), {std::string(kNameFromFlag), method.name_variable});
  } else if (method.streams == plan::StarterStreams::kNothing) {
    agent.insert(agent.end(), {std::string(kTicketFlag), target.name});
    agent.insert(agent.end(), ticket_files.begin(), ticket_files.end());
  } else if (method.may_lack_input) {
    agent.emplace_back(kMayListenFlag);
  }

  return command_on_host(method, target, agent);
}

Result<std::vector<std::string>> command_on_host(const plan::StartMethod& method,
                                                 const plan::AgentTarget& target,
                                                 const std::vector<std::string>& remote) {
  std::vector<std::string> command = method.command;
  const auto hosts = method.is_collective() ? method.runs.at(parse_integer<size_t>(target.handle).value_or(0))
                                            : std::vector{target.handle};
  command.insert(command.end(), hosts.begin(), hosts.end());
  command.insert(command.end(), method.after_host.begin(), method.after_host.end());
  for (const std::string& word : remote) {
    RANKRUN_ASSIGN(command.emplace_back(), method.shell_parses ? escape_for_any_shell(word) : word);
  }
  return command;
}

Error early_exit_error(const plan::TreeSettings& settings, int wait_status) {
  const bool agent_missing = WIFEXITED(wait_status) && (WEXITSTATUS(wait_status) == kStatusNotFound ||
                                                        WEXITSTATUS(wait_status) == kStatusNotExecutable);
  return {format("{} {} before the agent was up", settings.method.name, os::wait_status_text(wait_status)),
          agent_missing ? format("Install rankrun there as {}, or name its path with --agent-path. Without "
                                 "that option, ssh copies it there.",
                                 settings.agent_path)
                        : settings.method.advice};
}

}  // namespace rankrun::links
