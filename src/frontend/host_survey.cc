#include "frontend/host_survey.h"

#include <algorithm>
#include <array>

#include "base/json.h"
#include "base/shell_words.h"
#include "os/cgroup.h"
#include "os/hardware.h"
#include "os/host.h"
#include "os/spawn.h"
#include "plan/binding.h"

namespace rankrun::frontend {
namespace {

// The members of a host in --dry-run --json.
constexpr auto kCountedUnits =
    std::to_array<std::pair<plan::Level, std::string_view>>({{plan::Level::kThread, "threads"},
                                                             {plan::Level::kCore, "cores"},
                                                             {plan::Level::kL3, "l3_caches"},
                                                             {plan::Level::kNuma, "numa_nodes"},
                                                             {plan::Level::kSocket, "sockets"}});

std::vector<std::string> dry_run_arguments(const cli::Request& request, const plan::Inventory& inventory,
                                           const IdSet& hosts) {
  std::vector<std::string> arguments{"rankrun", "--dry-run",    "--json",     "--oversubscribe",
                                     "--ppn=1", "--stdin=none", "--bind=none"};
  const auto add = [&](std::string_view option, std::string_view value) {
    if (!value.empty()) arguments.push_back(format("{}={}", option, value));
  };
  const plan::TreeSettings& tree = request.tree;
  add("--starter", request.starter);
  add("--ssh", command_text(request.ssh_command));
  add("--agent-path", tree.agent_path);
  add("--iface", tree.interface);
  add("--port-range", tree.ports.low == 0 ? "" : format("{}-{}", tree.ports.low, tree.ports.high));
  add("--fanout", std::to_string(tree.fanout));
  add("--start-timeout",
      format("{}.{:03}", tree.start_timeout.count() / 1000, tree.start_timeout.count() % 1000));
  for (const HostId id : hosts.ids()) {
    const plan::Host& host = inventory.hosts[id];
    add("--hosts", format("{}{}{}{}", host.user, host.user.empty() ? "" : "@", host.name,
                          host.port == 0 ? "" : format(" port={}", host.port)));
  }
  arguments.insert(arguments.end(), {"--wdir=/", "/bin/sh"});
  return arguments;
}

}  // namespace

uint32_t HostSurvey::count_here(plan::Level level) {
  if (const auto known = own_counts_.find(level); known != own_counts_.end()) return known->second;
  const bool is_rare_level = level > plan::Level::kSocket;
  if (!own_hardware_ || is_rare_level) {
    const Result<Hardware> found = os::find_hardware({.with_all_levels = is_rare_level});
    if (!found) failure_ = found.error();
    own_hardware_ = found.value_or(Hardware());
  }
  IdSet cpus;
  for (const IdSet& core : own_hardware_->cores) cpus.add(core);
  if (inventory_.is_default && !own_hardware_->is_foreign) cpus = os::usable_cpus();
  own_counts_[level] = std::max<size_t>(plan::units_within(*own_hardware_, level, cpus).size(), 1);
  return own_counts_[level];
}

uint32_t HostSurvey::count(HostId host, plan::Level level) {
  const auto answer = answers_.find(host);
  if (answer == answers_.end()) return count_here(level);
  const UnitCounts& counts = answer->second;
  if (counts.contains(level)) return counts.at(level);
  // A level that is not reported is a small cache, which serves as many cores as it does here.
  const uint32_t cores = counts.contains(plan::Level::kCore) ? counts.at(plan::Level::kCore) : 1;
  return std::max(count_here(level) * cores / count_here(plan::Level::kCore), 1U);
}

std::optional<uint32_t> HostSurvey::cpu_quota(HostId host) {
  const bool is_real = !own_hardware_ || !own_hardware_->is_foreign;
  if (!quotas_.contains(host) && inventory_.hosts[host].is_own && is_real)
    quotas_[host] = os::own_cpu_quota();
  return quotas_[host];
}

Result<> HostSurvey::ask(const IdSet& hosts) {
  constexpr size_t kLongestAnswer = size_t{256} << 20;
  RANKRUN_ASSIGN(const std::string program, os::own_executable());
  os::Command command{program, dry_run_arguments(request_, inventory_, hosts), caller_};
  RANKRUN_ASSIGN(const os::Captured run,
                 os::run_and_capture(std::move(command), 3 * request_.tree.start_timeout, kLongestAnswer));
  const Result<Json> plan = Json::parse(run.output);
  const Json::Array* described = plan ? (*plan)["hosts"].as<Json::Array>() : nullptr;
  if (described == nullptr) {
    std::string_view said = trim(run.errors);
    if (said.starts_with("rankrun: ")) said.remove_prefix(std::string_view("rankrun: ").size());
    return fail(said.empty() ? "the hosts did not say how many cores they have" : std::string(said),
                "The hosts were asked because the placement depends on their cores or sockets.");
  }
  std::map<std::string_view, HostId> ids;
  for (const HostId id : hosts.ids()) ids[inventory_.hosts[id].name] = id;
  for (const Json& host : *described) {
    const auto* name = host["name"].as<std::string>();
    if (name == nullptr || !ids.contains(*name)) continue;
    if (const auto* quota = host["cpu_quota"].as<int64_t>())
      quotas_[ids.at(*name)] = std::max<int64_t>(*quota, 1);
    for (const auto& [level, member] : kCountedUnits) {
      if (const auto* count = host[member].as<int64_t>())
        answers_[ids.at(*name)][level] = std::max<int64_t>(*count, 1);
    }
  }
  return {};
}

}  // namespace rankrun::frontend
