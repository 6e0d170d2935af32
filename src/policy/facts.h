// What rules can ask about a job and a node. job_facts() gives what costs nothing to know. If needs_inquiry()
// says that the rules want more, the caller adds it with read_user() and read_hardware().
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/environment.h"
#include "plan/rank_environment.h"
#include "policy/policy.h"

namespace rankrun::policy {

inline constexpr std::string_view kSysfsVariable = "RANKRUN_SYSFS";

struct FabricDevice {
  std::string name;  // "hfi1_0"
  bool is_active = false;
  uint32_t contexts = 0;
  uint32_t free_contexts = 0;
};

struct NodeFacts {
  std::string name;
  std::string system_name;
  uint32_t cpus = 0;
  uint64_t memory = 0;  // MiB
  std::vector<FabricDevice> devices;
};

struct JobFacts {
  std::string id;
  uint32_t size = 1;
  uint32_t nodes = 1;
  uint32_t node_cpus = 0;
  uint32_t local_ranks = 0;
  uid_t uid = 0;
  gid_t gid = 0;
  std::string user;
  std::vector<std::string> groups;
  std::string partition;
  std::string account;
  std::string starter;
  std::string transport;
  std::string directory;
  std::vector<std::string> arguments;  // the program first
};

struct Facts {
  JobFacts job;
  NodeFacts node;
};

// Whether the rules need more than a job's own description: the name service, sysfs and the scheduler's
// counts.
bool needs_inquiry(const std::vector<Rule>& rules);

// What the description of a job says, for any host.
JobFacts job_facts(const plan::JobSpec& spec, const plan::Program& program);
// The partition and the account.
void read_queue(JobFacts& job, const Environment& environment);
void read_user(JobFacts& job, uid_t user, const std::vector<gid_t>& groups);

std::string sysfs_root(const Environment& environment);
std::vector<FabricDevice> fabric_devices(const std::string& sysfs);
void read_hardware(NodeFacts& node, const std::string& sysfs);

}  // namespace rankrun::policy
