#include "plan/inventory.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/host_list.h"

namespace rankrun::plan {
namespace {

// Of `all`, those in `used` in that order, and then the others that are `permitted`.
std::vector<InventoryHost> used_first(const std::vector<InventoryHost>& all, const std::vector<Host>& used,
                                      IdSet permitted) {
  std::unordered_map<std::string_view, uint32_t> positions;
  for (uint32_t position = 0; position < all.size(); ++position) positions[all[position].name] = position;
  std::vector<InventoryHost> arranged;
  for (const Host& host : used) {
    const uint32_t position = positions.at(host.name);
    arranged.push_back(all[position]);
    permitted.remove(position);
  }
  for (const uint32_t position : permitted.ids()) arranged.push_back(all[position]);
  return arranged;
}

Result<> check_allocated_slots(const std::vector<InventoryHost>& hosts, const Layout& layout) {
  const std::vector<IdSet> ranks = layout.ranks_by_node();
  for (size_t node = 0; node < ranks.size(); ++node) {
    const InventoryHost& host = hosts[node];
    if (!host.allocated_slots || ranks[node].size() <= *host.allocated_slots) continue;

    const std::string advice = "Ask the scheduler for more, or add --oversubscribe.";
    size_t all_slots = 0;
    for (const InventoryHost& each : hosts) all_slots += each.allocated_slots.value_or(0);
    if (layout.size() > all_slots) {
      return fail(format("{} were asked for, and the allocation has {} on {}", counted(layout.size(), "rank"),
                         counted(all_slots, "slot"), printable(fold_names({hosts.begin(), hosts.end()}))),
                  advice);
    }
    return fail(format("{} would run on {}, where the allocation has {}", counted(ranks[node].size(), "rank"),
                       host.name, counted(*host.allocated_slots, "slot")),
                advice);
  }
  return {};
}

// An agent would take gigabytes to find out that it cannot open enough files for so many.
Result<> check_ranks_per_host(const std::vector<InventoryHost>& hosts, const Layout& layout) {
  constexpr size_t kMaxRanksPerHost = size_t{1} << 18;
  if (layout.size() <= kMaxRanksPerHost) return {};
  const std::vector<IdSet> ranks = layout.ranks_by_node();
  for (size_t node = 0; node < ranks.size(); ++node) {
    if (ranks[node].size() <= kMaxRanksPerHost) continue;
    return fail(format("{} ranks would run on {}, and the limit for a host is {}", ranks[node].size(),
                       hosts[node].name, kMaxRanksPerHost),
                "Lower -n, or add hosts.");
  }
  return {};
}

}  // namespace

std::vector<std::string> Inventory::names() const {
  std::vector<std::string> all;
  all.reserve(hosts.size());
  for (const InventoryHost& host : hosts) all.push_back(host.name);
  return all;
}

std::vector<uint32_t> Inventory::capacities() const {
  std::vector<uint32_t> all;
  all.reserve(hosts.size());
  for (const InventoryHost& host : hosts) all.push_back(host.capacity);
  return all;
}

uint32_t Inventory::total_capacity() const {
  uint64_t total = 0;
  for (const InventoryHost& host : hosts) total += host.capacity;
  return static_cast<uint32_t>(std::min<uint64_t>(total, kMaxRanks));
}

Result<> hold_back_spares(Inventory& inventory, uint32_t count) {
  if (count == 0) return {};
  std::vector<InventoryHost>& hosts = inventory.hosts;
  if (count >= hosts.size()) {
    return fail(format("--spares {} leaves the job no host: there {} only {}", count,
                       hosts.size() == 1 ? "is" : "are", printable(fold_host_list(inventory.names()))),
                "Spares are the last hosts of the list or the allocation, so add them to it.");
  }
  inventory.spares.assign(hosts.end() - count, hosts.end());
  hosts.resize(hosts.size() - count);
  std::erase_if(inventory.rank_order, [&](const std::string& name) { return is_spare(inventory, name); });
  if (inventory.rank_count)
    inventory.rank_count = std::min(*inventory.rank_count, inventory.total_capacity());
  return {};
}

bool is_spare(const Inventory& inventory, std::string_view name) {
  return std::ranges::any_of(inventory.spares, [&](const Host& spare) { return spare.name == name; });
}

Result<PlacedJob> place_job(Inventory inventory, RankRequest request, bool may_exceed_slots) {
  std::vector<std::string> rank_order = std::exchange(inventory.rank_order, {});
  if (!request.per_host) {
    if (!request.total) request.total = inventory.rank_count;
    if (request.order.empty()) request.order = std::move(rank_order);
  }
  const std::vector<Host> hosts(inventory.hosts.begin(), inventory.hosts.end());
  RANKRUN_ASSIGN(Placement placement, place(hosts, request));
  inventory.hosts = used_first(inventory.hosts, placement.hosts, permitted_hosts(hosts, request));

  if (!inventory.scheduler.empty() && !may_exceed_slots) {
    RANKRUN_TRY(check_allocated_slots(inventory.hosts, placement.layout));
  }
  RANKRUN_TRY(check_ranks_per_host(inventory.hosts, placement.layout));
  for (const InventoryHost& spare : inventory.spares) inventory.hosts.emplace_back(spare).capacity = 0;
  return PlacedJob{std::move(inventory), std::move(placement.layout)};
}

}  // namespace rankrun::plan
