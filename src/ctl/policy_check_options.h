// The command line of "rankctl policy check", which describes a job and a node to try a policy on.
// policy_command.cc does the trying.
#pragma once

#include <optional>

#include "ctl/commands.h"
#include "plan/job_spec.h"

namespace rankrun::ctl {

// Most fields are the option of their name. What is absent is taken from this host and user, or has a
// default.
struct PolicyCheck {
  bool wants_help = false;
  std::optional<std::string> site;
  std::vector<std::string> site_files;  // the operands
  std::vector<std::string> files;       // --policy
  std::vector<std::string> explained;
  std::vector<std::string> variables;  // "NAME=value"
  std::vector<std::string> groups;
  std::optional<std::string> host, user, partition, account, starter, transport, sysfs;
  std::optional<uint32_t> size, nodes, local_ranks, node_cpus, cpus, memory, contexts;
  std::vector<std::string> program;  // what follows "--"
};

Result<PolicyCheck> parse_policy_check(const Arguments& arguments);
// For the man page and completion. They have no `apply`.
std::vector<cli::Option> policy_check_options();
std::string policy_check_help();

}  // namespace rankrun::ctl
