// Starts the ranks of a job one by one, in its keeper: gives each a PMI socket and its three streams.
#pragma once

#include <functional>

#include "os/fd.h"
#include "ranks/hooks.h"
#include "ranks/job_processes.h"
#include "ranks/rank_commands.h"

namespace rankrun::ranks {

struct PmiConnection {
  os::Fd agent_end, rank_end;
};

// Each adds to a rank's command what leads it to a server.
void lead_to_pmix(os::Command& command, Rank rank, const Environment& wire_up_variables);
Result<PmiConnection> lead_to_pmi_socket(os::Command& command);
// The agent's end is a listening socket, and the rank has none. See ranks/pmi_ports.h.
Result<PmiConnection> lead_to_pmi_port(os::Command& command, Rank rank);

class RankStarter {
 public:
  // Called just before the rank starts, with the descriptors that wire::RankStarting carries.
  using HandOver = std::function<void(const std::vector<int>& agent_ends)>;

  // With `passes_on_input`, the rank that reads stdin gets the keeper's own, and is not fed by the agent.
  RankStarter(const plan::Streams& streams, bool passes_on_input, const RankCommands& commands,
              const Hooks& hooks, JobProcesses& processes)
      : streams_(streams),
        passes_on_input_(passes_on_input),
        commands_(commands),
        hooks_(hooks),
        processes_(processes) {}

  Result<pid_t> start(Rank rank, const Environment& wire_up_variables, const HandOver& hand_over);

  // For a rank that has exited: how much it read of the caller's file, if it had opened that itself.
  uint64_t take_input_used(Rank rank);

  // Adds what the epilogs have printed to the first rank's stderr. Call it once, after the ranks have gone.
  void write_epilog_output(std::string_view text);

 private:
  Result<os::Pipe> make_output(bool as_terminal) const;
  Result<os::Pipe> connect_input(Rank rank, os::Command& command);

  const plan::Streams& streams_;
  bool passes_on_input_;
  const RankCommands& commands_;
  const Hooks& hooks_;
  JobProcesses& processes_;
  std::map<Rank, os::Fd> input_files_;  // kept for their offsets, which the ranks share
  os::Fd epilog_output_;
};

}  // namespace rankrun::ranks
