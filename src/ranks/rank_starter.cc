#include "ranks/rank_starter.h"

#include <sys/socket.h>
#include <unistd.h>

#include "os/network.h"
#include "os/terminal.h"
#include "ranks/input_file.h"

namespace rankrun::ranks {
namespace {

// Scripts use 3 to 9 for their own redirections.
constexpr int kLowestPmiFd = 10;

}  // namespace

Result<os::Pipe> RankStarter::make_output(bool as_terminal) const {
  if (!as_terminal) return os::make_pipe();
  // A host has a few thousand terminals at most. The ranks beyond them get pipes.
  auto terminal = os::make_terminal_pipe({streams_.terminal_rows, streams_.terminal_columns});
  return terminal ? std::move(terminal) : os::make_pipe();
}

// The pipe is empty unless the agent is to feed the rank.
Result<os::Pipe> RankStarter::connect_input(Rank rank, os::Command& command) {
  os::Pipe input;
  if (!streams_.input_ranks.contains(rank)) {
    command.standard[0] = STDOUT_FILENO;  // which is /dev/null in a keeper
    return input;
  }
  if (os::Fd file =
          streams_.input_file && !passes_on_input_ ? open_input_file(*streams_.input_file) : os::Fd()) {
    command.standard[0] = file.get();
    input_files_[rank] = std::move(file);
    return input;
  }
  if (!passes_on_input_) {
    RANKRUN_ASSIGN(input, os::make_pipe());
  }
  command.standard[0] = passes_on_input_ ? STDIN_FILENO : input.read.get();
  processes_.note_job_input(command.standard[0]);
  return input;
}

void lead_to_pmix(os::Command& command, Rank rank, const Environment& wire_up_variables) {
  for (const std::string& entry : wire_up_variables.entries()) {
    const std::string_view name = Environment::name_of(entry);
    command.environment.set(name, entry.substr(name.size() + 1));
  }
  command.environment.set("PMIX_RANK", std::to_string(rank));
}

Result<PmiConnection> lead_to_pmi_port(os::Command& command, Rank rank) {
  RANKRUN_ASSIGN(os::Fd listener, os::listen_on(*os::Endpoint::from_address("127.0.0.1")));
  const auto address = os::Endpoint::local_end_of(listener.get());
  if (!address) return os::system_failure("find the port for PMI");
  command.environment.set("PMI_PORT", address->text());
  command.environment.set("PMI_ID", std::to_string(rank));
  return PmiConnection{std::move(listener)};
}

Result<PmiConnection> lead_to_pmi_socket(os::Command& command) {
  RANKRUN_ASSIGN(auto ends, os::make_socket_pair(SOCK_STREAM));
  if (ends.second.get() < kLowestPmiFd) {
    RANKRUN_ASSIGN(ends.second, os::duplicate(ends.second.get(), kLowestPmiFd));
  }
  command.extra_fd = ends.second.get();
  command.environment.set("PMI_FD", std::to_string(command.extra_fd));
  return PmiConnection{std::move(ends.first), std::move(ends.second)};
}

Result<pid_t> RankStarter::start(Rank rank, const Environment& wire_up_variables, const HandOver& hand_over) {
  RANKRUN_ASSIGN(os::Command command, commands_.command_for(rank, hooks_.exports(rank)));
  lead_to_pmix(command, rank, wire_up_variables);
  RANKRUN_ASSIGN(const PmiConnection pmi, lead_to_pmi_socket(command));
  RANKRUN_ASSIGN(const os::Pipe output,
                 make_output(streams_.output_terminal || commands_.needs_terminal(rank)));
  std::vector<int> agent_ends{pmi.agent_end.get(), output.read.get()};
  command.standard[1] = command.standard[2] = output.write.get();
  os::Pipe errors;
  if (!streams_.merged) {
    RANKRUN_ASSIGN(errors, make_output(streams_.error_terminal));
    command.standard[2] = errors.write.get();
    agent_ends.push_back(errors.read.get());
  }
  RANKRUN_ASSIGN(const os::Pipe input, connect_input(rank, command));
  if (input.write) agent_ends.push_back(input.write.get());

  if (commands_.policy().has_hooks()) {
    os::write_all(command.standard[1], hooks_.printed(rank));
    if (!epilog_output_) {
      RANKRUN_ASSIGN(epilog_output_, os::duplicate(command.standard[2]));
    }
  }
  hand_over(agent_ends);
  return os::spawn(command);
}

uint64_t RankStarter::take_input_used(Rank rank) {
  const auto file = input_files_.extract(rank);
  return file ? used_of_input_file(*streams_.input_file, file.mapped()) : 0;
}

void RankStarter::write_epilog_output(std::string_view text) {
  if (!epilog_output_) return;
  // A reader that is stuck must not keep the job alive.
  os::set_nonblocking(epilog_output_.get());
  os::write_some(epilog_output_.get(), text);
  epilog_output_.close();
}

}  // namespace rankrun::ranks
