#include "policy/facts.h"

#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "os/files.h"
#include "os/users.h"

namespace rankrun::policy {
namespace {

std::string first_variable(const Environment& environment, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (const auto value = environment.get(name)) return std::string(*value);
  }
  return {};
}

uint32_t number_in_file(const std::string& path) {
  return parse_integer<uint32_t>(trim(os::read_system_file(path))).value_or(0);
}

}  // namespace

bool needs_inquiry(const std::vector<Rule>& rules) {
  const auto asks = [](const Condition& condition) {
    using enum Condition::Fact;
    return condition.fact == kUser || condition.fact == kGroup || condition.fact == kLua;
  };
  return std::ranges::any_of(rules, [&](const Rule& rule) {
    return !rule.script.empty() || std::ranges::any_of(rule.conditions, asks) ||
           std::ranges::count(rule.changes, Change::Kind::kCompute, &Change::kind) > 0;
  });
}

JobFacts job_facts(const plan::JobSpec& spec, const plan::Program& program) {
  JobFacts job{.id = spec.id,
               .size = spec.layout.size(),
               .nodes = static_cast<uint32_t>(spec.layout.hosts().size()),
               .starter = spec.starter,
               .transport = spec.policy.transport,
               .directory = program.directory,
               .arguments = program.arguments};
  read_queue(job, spec.inherited.environment);
  return job;
}

void read_queue(JobFacts& job, const Environment& environment) {
  job.partition = first_variable(environment, {"SLURM_JOB_PARTITION", "LSB_QUEUE", "PBS_QUEUE"});
  job.account =
      first_variable(environment, {"SLURM_JOB_ACCOUNT", "LSB_PROJECT_NAME", "PBS_ACCOUNT", "SGE_ACCOUNT"});
  if (job.partition.empty() && environment.has("SGE_ROOT"))
    job.partition = first_variable(environment, {"QUEUE"});
}

void read_user(JobFacts& job, uid_t user, const std::vector<gid_t>& groups) {
  job.uid = user;
  job.gid = groups.front();
  job.user = os::user_name(user);
  for (const gid_t group : groups) job.groups.push_back(os::group_name(group));
}

std::string sysfs_root(const Environment& environment) {
  return std::string(environment.get(kSysfsVariable).value_or("/sys"));
}

std::vector<FabricDevice> fabric_devices(const std::string& sysfs) {
  std::vector<FabricDevice> devices;
  for (const std::string_view kind : {"infiniband", "cxi"}) {
    const std::string folder = format("{}/class/{}", sysfs, kind);
    for (const std::string& name : os::list_directory(folder)) {
      const std::string path = format("{}/{}/", folder, name);
      const auto ports = os::list_directory(path + "ports");
      const auto is_active = [&](const std::string& port) {
        return trim(os::read_system_file(format("{}ports/{}/state", path, port))).ends_with(" ACTIVE");
      };
      devices.push_back({name, ports.empty() || std::ranges::any_of(ports, is_active),
                         number_in_file(path + "nctxts"), number_in_file(path + "nfreectxts")});
    }
  }
  std::ranges::sort(devices, {}, &FabricDevice::name);
  return devices;
}

void read_hardware(NodeFacts& node, const std::string& sysfs) {
  const auto online = IdSet::from_text(trim(os::read_system_file(sysfs + "/devices/system/cpu/online")));
  node.cpus =
      static_cast<uint32_t>(online && !online->empty() ? online->size() : sysconf(_SC_NPROCESSORS_ONLN));
  node.memory = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)) >> 20;
  node.devices = fabric_devices(sysfs);
}

}  // namespace rankrun::policy
