#include "starters/platforms.h"

#include <algorithm>

#include "base/format.h"
#include "base/host_list.h"
#include "base/json.h"
#include "base/text.h"
#include "starters/starter.h"
#include "starters/support.h"

namespace rankrun::starters {
namespace {

std::string_view platform_text(const Environment& environment, std::string_view name) {
  return trim(environment.get(name).value_or(""));
}

Result<> take_number(std::optional<uint32_t>& target, const Environment& environment, std::string_view name) {
  const std::string_view text = platform_text(environment, name);
  if (target || text.empty()) return {};
  target = parse_integer<uint32_t>(text);
  if (!target)
    return fail(format("{} is {}, and not a number", name, in_quotes(text)),
                "--nodes and --node-index take the place of the platform's values.");
  return {};
}

Result<> read_variables(plan::JoinSettings& join, const Environment& environment, std::string_view index,
                        std::string_view count, std::string_view first_host) {
  RANKRUN_TRY(take_number(join.index, environment, index));
  RANKRUN_TRY(take_number(join.host_count, environment, count));
  if (join.first_host.empty()) join.first_host = first_host;
  return {};
}

// Its list is sorted as text, so that algo-10 comes before algo-2.
Result<> read_sagemaker(plan::JoinSettings& join, const Json& listed, std::string_view own_name) {
  std::vector<std::string> hosts;
  if (const auto* items = listed.as<Json::Array>()) {
    for (const Json& item : *items)
      hosts.push_back(item.as<std::string>() != nullptr ? *item.as<std::string>() : "");
  }
  std::ranges::sort(hosts, {},
                    [](const std::string& name) { return std::pair(name.size(), std::string_view(name)); });
  const auto own = std::ranges::find(hosts, own_name);
  if (own == hosts.end())
    return fail(
        format("SageMaker calls this host {}, and that is not in its list of hosts", in_quotes(own_name)));
  join.index = join.index.value_or(own - hosts.begin());
  join.host_count = join.host_count.value_or(hosts.size());
  if (join.first_host.empty()) join.first_host = hosts.front();
  return {};
}

// A pod is called JOB-INDEX, in the domain of its headless service.
std::string first_pod(std::string_view full_name, std::string_view index) {
  const std::string_view pod = full_name.substr(0, full_name.find('.'));
  if (!pod.ends_with(format("-{}", index))) return "";
  return format("{}0{}", pod.substr(0, pod.size() - index.size()), full_name.substr(pod.size()));
}

// Those that run on Kubernetes come before it.
Result<> read_platform(plan::JoinSettings& join, const Environment& environment, const PlatformFacts& facts) {
  const auto text = [&](std::string_view name) { return platform_text(environment, name); };
  if (!text("PET_NODE_RANK").empty())
    return read_variables(join, environment, "PET_NODE_RANK", "PET_NNODES", text("PET_MASTER_ADDR"));
  if (!text("JAX_PROCESS_ID").empty()) {
    const std::string_view address = text("JAX_COORDINATOR_ADDRESS");
    return read_variables(join, environment, "JAX_PROCESS_ID", "JAX_NUM_PROCESSES",
                          address.substr(0, address.rfind(':')));
  }
  if (!text("SKYPILOT_NODE_RANK").empty()) {
    const std::vector<std::string_view> addresses = words(text("SKYPILOT_NODE_IPS"));
    return read_variables(join, environment, "SKYPILOT_NODE_RANK", "SKYPILOT_NUM_NODES",
                          addresses.empty() ? "" : addresses.front());
  }
  if (!text("SM_CURRENT_HOST").empty())
    return read_sagemaker(join, Json::parse(text("SM_HOSTS")).value_or(Json()), text("SM_CURRENT_HOST"));
  if (const std::string_view index = text("JOB_COMPLETION_INDEX"); !index.empty()) {
    if (join.first_host.empty()) join.first_host = first_pod(facts.full_host_name(), index);
    return take_number(join.index, environment, "JOB_COMPLETION_INDEX");
  }
  const Json config = Json::parse(facts.sagemaker_config()).value_or(Json());
  if (const auto* own_name = config["current_host"].as<std::string>())
    return read_sagemaker(join, config["hosts"], *own_name);
  return {};
}

Fitness assess_join(const LaunchContext& /*context*/) { return {false, "it is used only if asked for"}; }

Result<Start> prepare_join(const StartRequest& /*request*/) { return Start{.method = {.name = "join"}}; }

}  // namespace

Result<plan::JoinSettings> complete_join(plan::JoinSettings given, const Environment& environment,
                                         const PlatformFacts& facts) {
  if (given.first_host.empty() || !given.host_count || !given.index) {
    RANKRUN_TRY(read_platform(given, environment, facts));
  }
  std::vector<std::string_view> lacking;
  if (given.first_host.empty() && given.host_count != 1U) lacking.emplace_back("--join HOST:PORT");
  if (!given.host_count) lacking.emplace_back("--nodes N");
  if (!given.index) lacking.emplace_back("--node-index I");
  if (!lacking.empty()) {
    return fail(format("joining needs {}, which no platform here gives", join(lacking, ", ")),
                environment.has("JOB_COMPLETION_INDEX")
                    ? "Kubernetes tells a pod its index, but not how many there are. Host 0 is known only "
                      "from a name like JOB-INDEX."
                    : "Try: rankrun --join HOST:PORT --nodes 4 --node-index $I ./app");
  }
  if (*given.host_count == 0 || *given.host_count > kMaxHosts)
    return fail(format("a job has from 1 to {} hosts, not {}", kMaxHosts, *given.host_count));
  if (*given.index >= *given.host_count)
    return fail(format("this host has index {}, and the job has {}", *given.index,
                       counted(*given.host_count, "host")),
                "Indexes count from 0.");
  return given;
}

const Starter kJoin{"join", 0, assess_join, nullptr, prepare_join};

}  // namespace rankrun::starters
