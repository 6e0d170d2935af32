// LSF: blaunch for each host. It may report success although the exec failed there, and the caller's PATH
// does not reach its tasks, so agents are named by absolute path and only their own answer counts.
#include <algorithm>

#include "starters/support.h"

namespace rankrun::starters {
namespace {

// "hostA 4 hostB 2".
Result<Allocation> read_host_counts(std::string_view text) {
  const auto fields = words(text);
  if (fields.size() % 2 != 0) return fail(format("{} is not pairs of a host and a count", in_quotes(text)));
  plan::HostTable table;
  for (size_t i = 0; i < fields.size(); i += 2) {
    RANKRUN_ASSIGN(const uint32_t slots, parse_slots(fields[i + 1]));
    RANKRUN_TRY(table.add({.name = std::string(fields[i]), .slots = slots}));
  }
  return Allocation{table.hosts()};
}

Result<Allocation> read_source(const LaunchContext& context, std::string_view name) {
  if (name.ends_with("FILE")) return read_slot_file(context, name);
  const std::string value = *variable(context, name);
  const auto names = words(value);
  auto allocation =
      name == "LSB_HOSTS" ? allocation_of_slots({names.begin(), names.end()}) : read_host_counts(value);
  return allocation.map_error([&](const Error& error) { return located(name, error); });
}

Result<> check_agreement(std::string_view first_name, const Allocation& first, std::string_view name,
                         const Allocation& other) {
  auto expected = slots_by_host(first);
  auto found = slots_by_host(other);
  for (const auto* allocation : {&first, &other}) {
    for (const plan::Host& host : allocation->hosts) {
      if (expected[host.name] == found[host.name]) continue;
      return fail(format("{} gives {} {}, but {} gives it {}", first_name, host.name,
                         counted(expected[host.name], "slot"), name, found[host.name]));
    }
  }
  return {};
}

// A line for each rank: "host cpus [numa-nodes [memory-policy]]". It is empty in a job that asked for no
// affinity.
Result<> apply_affinity_file(const LaunchContext& context, Allocation& allocation) {
  const auto slots = slots_by_host(allocation);
  std::vector<std::string> order;
  std::map<std::string, std::vector<IdSet>> cpus;
  RANKRUN_TRY(read_lines_of(
      context, "LSB_AFFINITY_HOSTFILE", [&](const std::vector<std::string_view>& fields) -> Result<> {
        const std::string& host = order.emplace_back(fields[0]);
        if (!slots.empty() && !slots.contains(host))
          return fail(
              format("{} is not among the hosts of LSB_MCPU_HOSTS and LSF's other lists", in_quotes(host)));
        const auto listed = fields.size() > 1 ? IdSet::from_text(fields[1]) : IdSet();
        if (!listed) return fail(format("{} is not a list of CPUs", in_quotes(fields[1])));
        cpus[host].push_back(*listed);
        return {};
      }));
  if (order.empty()) return {};
  RANKRUN_ASSIGN(allocation, allocation_of_slots(std::move(order)).map_error([](const Error& error) {
    return located("LSB_AFFINITY_HOSTFILE", error);
  }));
  allocation.slot_cpus = std::move(cpus);
  return {};
}

Fitness assess_lsf(const LaunchContext& context) { return if_set(context, {"LSB_JOBID"}); }

Result<Allocation> read_lsf(const LaunchContext& context) {
  Allocation allocation;
  std::string_view first_name;
  // The rank file comes first, because it alone gives the order. LSB_HOSTS is cut short in large jobs.
  for (const std::string_view name :
       {"LSB_DJOB_RANKFILE", "LSB_MCPU_HOSTS", "LSB_DJOB_HOSTFILE", "LSB_HOSTS"}) {
    if (!variable(context, name) || (name == "LSB_HOSTS" && !first_name.empty())) continue;
    RANKRUN_ASSIGN(Allocation read, read_source(context, name));
    if (first_name.empty()) {
      first_name = name;
      allocation = std::move(read);
    } else {
      RANKRUN_TRY(check_agreement(first_name, allocation, name, read));
    }
  }
  // On IBM's jsrun systems the first host only runs the script.
  if (variable(context, "CSM_ALLOCATION_ID") && allocation.hosts.size() > 1) {
    std::erase(allocation.rank_order, allocation.hosts.front().name);
    allocation.hosts.erase(allocation.hosts.begin());
  }
  // The affinity file counts ranks, each of which may hold several CPUs.
  auto cpu_counts = slots_by_host(allocation);
  if (variable(context, "LSB_AFFINITY_HOSTFILE")) {
    RANKRUN_TRY(apply_affinity_file(context, allocation));
  }
  allocation.cpu_counts = std::move(cpu_counts);
  if (allocation.hosts.empty())
    return fail("LSB_MCPU_HOSTS is not set, so the job's hosts are unknown",
                "Outside a job, use --starter ssh or --starter local.");
  return allocation;
}

Result<Start> prepare_lsf(const StartRequest& request) {
  const LaunchContext& context = request.context;
  RANKRUN_ASSIGN(const std::string blaunch,
                 find_command(context, "blaunch", {variable(context, "LSF_BINDIR")}));
  Start start = start_by_arguments(context, {blaunch, "-n"});
  start.method.shell_parses = true;
  return start;
}

plan::NodeVariables lsf_node_variables() {
  return with_usual_node_variables({"LSB_*", "LSF_*", "LS_JOBPID", "LS_EXECCWD", "__LSF_*"});
}

}  // namespace

const Starter kLsf{"lsf", 50, assess_lsf, read_lsf, prepare_lsf, lsf_node_variables};

}  // namespace rankrun::starters
