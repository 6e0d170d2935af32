// Flux: an allocation is an instance with a broker on each node, and "flux exec" runs a command under one.
#include "base/host_list.h"
#include "starters/support.h"

namespace rankrun::starters {
namespace {

Fitness assess_flux(const LaunchContext& context) { return if_set(context, {"FLUX_URI"}); }

// Element i is the host of broker i.
Result<std::vector<std::string>> broker_hosts(const LaunchContext& context, const std::string& flux) {
  auto hosts = output_of(context, {flux, "getattr", "hostlist"}).and_then([](const std::string& list) {
    return expand_host_list(list);
  });
  if (hosts && hosts->empty()) hosts = fail("the instance's hostlist attribute is empty");
  return hosts.map_error([](const Error& error) { return located("FLUX_URI", error); });
}

// The ids in "rank[0-1]" or "core3".
std::optional<IdSet> ids_after(std::string_view kind, std::string_view text) {
  if (!text.starts_with(kind)) return std::nullopt;
  text.remove_prefix(kind.size());
  return IdSet::from_text(text.starts_with('[') ? text.substr(1, text.find(']') - 1)
                                                : text.substr(0, text.find(',')));
}

// From "rank[0-1]/core[0-3],gpu0 rank2/core0".
Result<std::vector<uint32_t>> cores_by_broker(std::string_view resources, size_t broker_count) {
  std::vector<uint32_t> cores(broker_count);
  for (const std::string_view item : words(resources)) {
    const auto brokers = ids_after("rank", item.substr(0, item.find('/')));
    const auto ids = ids_after("core", item.substr(item.find('/') + 1));
    if (!brokers || brokers->empty() || !ids || brokers->ranges().back().end > broker_count) {
      return fail(format("FLUX_URI: {} from flux resource list does not fit the instance's {}",
                         in_quotes(item), counted(broker_count, "broker")));
    }
    for (const uint32_t broker : brokers->ids()) cores[broker] += static_cast<uint32_t>(ids->size());
  }
  return cores;
}

Result<Allocation> read_flux(const LaunchContext& context) {
  RANKRUN_ASSIGN(const std::string flux, find_command(context, "flux"));
  RANKRUN_ASSIGN(const auto hosts, broker_hosts(context, flux));
  // An instance without a scheduler cannot list its cores; each broker is then one slot.
  const auto resources = output_of(context, {flux, "resource", "list", "-s", "up", "-no", "{rlist}"});
  RANKRUN_ASSIGN(const auto cores, resources && resources->starts_with("rank")
                                       ? cores_by_broker(*resources, hosts.size())
                                       : std::vector<uint32_t>(hosts.size(), 1));
  plan::HostTable table;
  for (size_t broker = 0; broker < hosts.size(); ++broker) {
    if (cores[broker] == 0) continue;
    if (const auto added = table.add({.name = hosts[broker], .slots = cores[broker]}); !added)
      return fail(located("FLUX_URI", added.error()));
  }
  Allocation allocation{table.hosts()};
  for (size_t broker = 0; broker < hosts.size(); ++broker)
    allocation.handles.try_emplace(hosts[broker], std::to_string(broker));
  return allocation;
}

Result<Start> prepare_flux(const StartRequest& request) {
  const LaunchContext& context = request.context;
  RANKRUN_ASSIGN(const std::string flux, find_command(context, "flux"));
  Start start = start_by_arguments(context, {flux, "exec", "-n", "-r"});
  start.method.name = "flux exec";
  start.handles = request.allocation.handles;
  return start;
}

plan::NodeVariables flux_node_variables() { return with_usual_node_variables({"FLUX_URI"}); }

}  // namespace

// Above the others, because a Flux instance often runs inside their jobs.
const Starter kFlux{"flux", 70, assess_flux, read_flux, prepare_flux, flux_node_variables};

}  // namespace rankrun::starters
