#include "plan/placement.h"

#include <algorithm>
#include <unordered_map>

#include "base/text.h"

namespace rankrun::plan {

namespace {

Placement place_in_order(const std::vector<Host>& hosts, const std::vector<std::string>& order,
                         size_t total) {
  std::unordered_map<std::string_view, const Host*> by_name;
  for (const Host& host : hosts) by_name[host.name] = &host;
  Placement placement;
  std::unordered_map<std::string_view, HostId> ids;
  for (size_t first = 0, next = 0; first < total; first = next) {
    while (next < total && order[next] == order[first]) ++next;
    const auto [id, is_new] = ids.try_emplace(order[first], static_cast<HostId>(ids.size()));
    if (is_new) placement.hosts.push_back(*by_name.at(order[first]));
    placement.layout.append(id->second, static_cast<uint32_t>(next - first));
  }
  return placement;
}

}  // namespace

Result<Placement> place(std::vector<Host> hosts, const RankRequest& request) {
  uint64_t slots = 0;
  for (Host& host : hosts) {
    host.slots = request.per_host.value_or(host.slots);
    slots += host.slots;
  }
  if (slots == 0) return fail("there is no host to run on");
  const uint64_t total = request.total ? *request.total : slots;
  if (total > kMaxRanks) return fail(format("a job has at most {} ranks, not {}", kMaxRanks, total));
  if (request.per_host && total > slots) {
    return fail(format("{} do not fit on {} with --ppn {}", counted(total, "rank"),
                       counted(hosts.size(), "host"), *request.per_host),
                "Raise --ppn, lower -n or add hosts.");
  }

  if (total <= request.order.size()) return place_in_order(hosts, request.order, total);

  Placement placement;
  uint64_t slots_so_far = 0;
  for (Host& host : hosts) {
    slots_so_far += host.slots;
    const uint64_t ranks_so_far =
        total <= slots ? std::min(total, slots_so_far) : (total * slots_so_far + slots - 1) / slots;
    const auto count = static_cast<uint32_t>(ranks_so_far - placement.layout.size());
    if (count == 0) break;
    placement.layout.append(static_cast<HostId>(placement.hosts.size()), count);
    placement.hosts.push_back(std::move(host));
  }
  return placement;
}

}  // namespace rankrun::plan
