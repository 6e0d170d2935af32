#include "agent/agent_command.h"

#include "base/shell_words.h"

namespace rankrun::agent {

Result<std::vector<std::string>> agent_command(const plan::TreeSettings& settings,
                                               const plan::AgentTarget& target,
                                               const std::vector<std::string>& ticket_files) {
  const plan::StartMethod& method = settings.method;
  std::vector<std::string> agent{settings.agent_path, std::string(kAgentFlag)};
  if (method.is_collective()) {
    agent.insert(agent.end(), {std::string(kNameFromFlag), method.name_variable});
  } else if (method.carriage == plan::Carriage::kNothing) {
    agent.insert(agent.end(), {std::string(kTicketFlag), target.name});
    agent.insert(agent.end(), ticket_files.begin(), ticket_files.end());
  }

  std::vector<std::string> command = method.command;
  if (!method.is_collective()) command.push_back(target.handle);
  command.insert(command.end(), method.after_host.begin(), method.after_host.end());
  for (const std::string& word : agent) {
    RANKRUN_ASSIGN(command.emplace_back(), method.shell_parses ? escape_for_any_shell(word) : word);
  }
  return command;
}

}  // namespace rankrun::agent
