#include "plan/placement.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "base/text.h"

namespace rankrun::plan {
namespace {

// Finds hosts by the names that users give them.
class HostFinder {
 public:
  HostFinder(const std::vector<Host>& hosts, std::string_view own_name) : hosts_(hosts), own_name_(own_name) {
    for (size_t i = 0; i < hosts.size(); ++i) positions_.try_emplace(hosts[i].name, i);
    for (size_t i = 0; i < hosts.size(); ++i) positions_.try_emplace(short_form(hosts[i].name), i);
  }

  std::optional<size_t> find(std::string_view name) const {
    if (name.starts_with("+n")) {
      const auto position = parse_integer<size_t>(name.substr(2));
      return position < hosts_.size() ? position : std::nullopt;
    }
    const bool is_loopback = name == "localhost" || name == "::1" || name.starts_with("127.");
    for (const std::string_view form : {name, is_loopback ? own_name_ : short_form(name)}) {
      if (const auto found = positions_.find(form); found != positions_.end()) return found->second;
    }
    return std::nullopt;
  }

  Result<size_t> require(std::string_view name) const {
    if (const auto position = find(name)) return *position;
    return fail(format("{} is not one of the job's hosts, which are {}", in_quotes(name),
                       printable(fold_names(hosts_))));
  }

 private:
  static std::string_view short_form(std::string_view name) {
    const std::string_view first = name.substr(0, name.find('.'));
    return parse_integer<uint32_t>(first) ? name : first;  // an address has none
  }

  const std::vector<Host>& hosts_;
  std::string_view own_name_;
  std::unordered_map<std::string_view, size_t> positions_;
};

bool chooses_hosts(const Mapping& mapping) {
  return mapping.skipped > 0 || !mapping.excluded.empty() || !mapping.required.empty() || mapping.host_count;
}

IdSet hosts_not_left_out(size_t host_count, const Mapping& mapping, const HostFinder& finder) {
  IdSet positions = IdSet::between(0, host_count);
  if (mapping.skipped > 0) positions.remove(IdSet::Range{0, mapping.skipped});
  for (const std::string& name : mapping.excluded) {
    if (const auto position = finder.find(name)) positions.remove(*position);
  }
  return positions;
}

Result<std::vector<Host>> chosen_hosts(const std::vector<Host>& hosts, const RankRequest& request) {
  const Mapping& mapping = request.mapping;
  const HostFinder finder(hosts, request.own_name);
  IdSet others = hosts_not_left_out(hosts.size(), mapping, finder);
  IdSet chosen;
  std::vector<Host> kept;
  for (const std::string& name : mapping.required) {
    RANKRUN_ASSIGN(const size_t position, finder.require(name));
    if (!others.contains(position)) return fail(format("{} is both asked for and left out", in_quotes(name)));
    chosen.add(position);
  }
  if (mapping.is_host_count_exact && mapping.host_count > others.size()) {
    return fail(format("{} were asked for, and there {} {}", counted(*mapping.host_count, "host"),
                       others.size() == 1 ? "is" : "are", others.size()));
  }
  others.remove(chosen);
  size_t count = chosen.size();
  for (const uint32_t position : others.ids()) {
    if (count >= mapping.host_count.value_or(hosts.size())) break;
    chosen.add(position);
    ++count;
  }
  for (const uint32_t position : chosen.ids()) kept.push_back(hosts[position]);
  return kept;
}

Result<Placement> place_in_turns(const std::vector<Host>& hosts, const std::vector<HostTurn>& turns,
                                 const RankRequest& request, uint64_t total) {
  const HostFinder finder(hosts, request.own_name);
  Placement placement;
  std::unordered_map<size_t, HostId> ids;
  for (size_t turn = 0; placement.layout.size() < total; ++turn) {
    const HostTurn& next = turns[turn % turns.size()];
    RANKRUN_ASSIGN(const size_t position, finder.require(next.name));
    const auto [id, is_new] = ids.try_emplace(position, static_cast<HostId>(ids.size()));
    if (is_new) placement.hosts.push_back(hosts[position]);
    placement.layout.append(id->second, std::min<uint64_t>(request.per_host.value_or(next.ranks),
                                                           total - placement.layout.size()));
  }
  return placement;
}

std::vector<HostTurn> turns_of_order(const std::vector<std::string>& order) {
  std::vector<HostTurn> turns;
  for (const std::string& name : order) {
    if (turns.empty() || turns.back().name != name) turns.push_back({name, 0});
    ++turns.back().ranks;
  }
  return turns;
}

Layout layout_in_blocks(const std::vector<Host>& hosts, uint64_t slots, uint64_t total) {
  Layout layout;
  uint64_t slots_so_far = 0;
  for (HostId id = 0; id < hosts.size(); ++id) {
    slots_so_far += hosts[id].slots;
    const uint64_t ranks_so_far =
        total > slots ? (total * slots_so_far + slots - 1) / slots : std::min(total, slots_so_far);
    layout.append(id, ranks_so_far - layout.size());
  }
  return layout;
}

// Whole rounds over neighbouring hosts become one block, so the layout stays small however many there are.
Layout layout_in_cycles(const std::vector<Host>& hosts, uint64_t total, uint32_t run) {
  Layout layout;
  std::vector<uint32_t> room;
  room.reserve(hosts.size());
  for (const Host& host : hosts) room.push_back(host.slots);
  std::vector<HostId> open;
  while (layout.size() < total) {
    if (open.empty()) {
      if (layout.size() > 0) room.assign(hosts.size(), kMaxRanks);
      open.resize(hosts.size());
      std::iota(open.begin(), open.end(), 0);
    }
    uint64_t rounds = (total - layout.size()) / (open.size() * run);
    for (const HostId id : open) rounds = std::min<uint64_t>(rounds, room[id] / run);
    const bool in_bulk = rounds > 0 && open.back() - open.front() + 1 == open.size();
    if (in_bulk) layout.append_rounds(open.front(), open.size(), run, rounds);
    for (const HostId id : open) {
      const uint64_t turn = std::min({uint64_t{run}, uint64_t{room[id]}, total - layout.size()});
      const uint64_t count = in_bulk ? rounds * run : turn;
      if (!in_bulk) layout.append(id, count);
      room[id] -= count;
    }
    std::erase_if(open, [&](HostId id) { return room[id] == 0; });
  }
  return layout;
}

Layout layout_in_rounds(const std::vector<Host>& hosts, uint64_t total) {
  const uint32_t run = hosts.front().slots;
  if (std::ranges::all_of(hosts, [&](const Host& host) { return host.slots == run; })) {
    std::vector<Host> unlimited(hosts.size(), Host{.slots = kMaxRanks});
    return layout_in_cycles(unlimited, total, run);
  }
  Layout layout;
  for (HostId id = 0; layout.size() < total; id = (id + 1) % hosts.size())
    layout.append(id, std::min<uint64_t>(hosts[id].slots, total - layout.size()));
  return layout;
}

Layout layout_for(const Mapping& mapping, const std::vector<Host>& hosts, uint64_t slots, uint64_t total) {
  using enum Mapping::Kind;
  if (mapping.kind == kRounds) return layout_in_rounds(hosts, total);
  if (mapping.kind == kCyclic) return layout_in_cycles(hosts, total, mapping.run);
  if (mapping.kind != kEven) return layout_in_blocks(hosts, slots, total);
  std::vector<uint32_t> counts;
  for (const IdSet& ranks : layout_in_cycles(hosts, total, 1).ranks_by_node()) counts.push_back(ranks.size());
  return Layout::from_counts(counts);
}

}  // namespace

IdSet permitted_hosts(const std::vector<Host>& hosts, const RankRequest& request) {
  const Mapping& mapping = request.mapping;
  if (!chooses_hosts(mapping)) return IdSet::between(0, hosts.size());
  const HostFinder finder(hosts, request.own_name);
  return hosts_not_left_out(hosts.size(), mapping, finder);
}

Result<Placement> place(std::vector<Host> hosts, const RankRequest& request) {
  const Mapping& mapping = request.mapping;
  if (chooses_hosts(mapping)) {
    RANKRUN_ASSIGN(hosts, chosen_hosts(hosts, request));
  }
  uint64_t slots = 0;
  for (Host& host : hosts) {
    host.slots = request.per_host.value_or(host.slots);
    slots += host.slots;
  }
  if (slots == 0) return fail("there is no host to run on");
  uint64_t listed = 0;
  for (const HostTurn& turn : mapping.turns) listed += request.per_host.value_or(turn.ranks);
  const uint64_t total = request.total ? *request.total : listed > 0 ? listed : slots;
  if (total > kMaxRanks) return fail(format("a job has at most {} ranks, not {}", kMaxRanks, total));
  if (request.per_host && total > slots && mapping.kind != Mapping::Kind::kRounds) {
    return fail(format("{} do not fit on {} with --ppn {}", counted(total, "rank"),
                       counted(hosts.size(), "host"), *request.per_host),
                "Raise --ppn, lower -n or add hosts.");
  }

  if (listed > 0) return place_in_turns(hosts, mapping.turns, request, total);
  const bool fills = mapping.kind != Mapping::Kind::kCyclic && mapping.kind != Mapping::Kind::kEven;
  if (total <= request.order.size() && fills && !chooses_hosts(mapping))
    return place_in_turns(hosts, turns_of_order(request.order), {}, total);

  Layout layout = layout_for(mapping, hosts, slots, total);
  hosts.resize(layout.hosts().size());  // every mapping begins with the first
  return Placement{std::move(hosts), std::move(layout)};
}

}  // namespace rankrun::plan
