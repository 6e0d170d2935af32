// The job and node that "rankctl policy check" is asked to imagine.
#pragma once

#include <optional>

#include "ctl/commands.h"
#include "plan/job_spec.h"

namespace rankrun::ctl {

struct PolicyCheck {
  bool wants_help = false;
  std::optional<std::string> site;
  std::vector<std::string> site_files;
  std::vector<std::string> files;
  std::vector<std::string> explained;
  std::vector<std::string> variables;  // "NAME=value"
  std::vector<std::string> groups;
  std::optional<std::string> host, user, partition, account, starter, transport, sysfs;
  std::optional<uint32_t> size, nodes, local_ranks, node_cpus, cpus, memory, contexts;
  std::vector<std::string> program;
};

Result<PolicyCheck> parse_policy_check(const Arguments& arguments);
std::vector<cli::Option> policy_check_options();
std::string policy_check_help();

}  // namespace rankrun::ctl
