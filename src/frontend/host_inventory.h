// Finds out which hosts a launch may use. read_host_lists() reads what the command line names, and
// resolve_hosts() turns that, the scheduler's allocation or a pool's hosts into a plan::Inventory.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cli/request.h"
#include "plan/inventory.h"
#include "starters/choice.h"

namespace rankrun::frontend {

struct HostLists {
  plan::HostTable of_job;
  // If any program has a list of its own: one for each program, which is empty if that uses the job's.
  std::vector<plan::HostTable> of_programs;
};

struct ResolvedHosts {
  plan::Inventory inventory;
  std::shared_ptr<const starters::Choice> starter;  // null in a pool, whose agents are there already
};

Result<HostLists> read_host_lists(const cli::Request& request);

// `pool` has the hosts of the pool that the launch runs in, or is null. `notes` gets what -v shows.
Result<ResolvedHosts> resolve_hosts(const cli::Request& request, const Environment& caller,
                                    const HostLists& lists, const plan::Inventory* pool,
                                    std::vector<std::string>& notes);

}  // namespace rankrun::frontend
