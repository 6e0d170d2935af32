#include "frontend/mpiexec_placement.h"

#include <algorithm>
#include <unordered_set>

#include "os/network.h"
#include "starters/address_book.h"
#include "starters/support.h"

namespace rankrun::frontend {
namespace {

// Each host as often as the user's list has it, or else the allocation.
std::vector<plan::HostTurn> mentions_of_hosts(const HostLists& lists, const plan::Inventory& inventory,
                                              const std::string& own_name) {
  std::vector<plan::HostTurn> mentions;
  if (lists.of_programs.empty()) mentions = lists.of_job.turns();
  if (!mentions.empty()) {
    // The inventory knows this host by its name, however the list does.
    std::unordered_set<std::string_view> known;
    for (const plan::Host& host : inventory.hosts) known.insert(host.name);
    starters::AddressBook book({inventory.hosts.begin(), inventory.hosts.end()});
    for (plan::HostTurn& mention : mentions) {
      if (!known.contains(mention.name) && !inventory.scheduler.empty())
        mention.name = book.name_for(mention.name);
      if (known.contains(mention.name)) continue;
      const bool is_own = mention.name == "localhost" || starters::is_same_host(mention.name, own_name) ||
                          os::Endpoint::from_address(mention.name);
      if (is_own) mention.name = own_name;
    }
    return mentions;
  }
  for (const std::string& name : inventory.rank_order) mentions.push_back({name, 1});
  if (!mentions.empty()) return mentions;
  for (const plan::Host& host : inventory.hosts) mentions.push_back({host.name, host.slots});
  return mentions;
}

Result<std::optional<uint32_t>> ranks_per_turn(const cli::Request& request,
                                               const plan::Inventory& inventory) {
  if (request.ranks_per_host) return request.ranks_per_host;
  plan::Level unit = request.rounds->unit;
  if (unit == plan::Level::kNone && inventory.is_default) unit = request.rounds->lone_host_unit;
  if (unit == plan::Level::kNone) return std::nullopt;
  RANKRUN_ASSIGN(const uint32_t units, count_own_units(unit, inventory.is_default));
  return std::max(units, 1U);
}

std::optional<int32_t> universe_of(const cli::UniverseChoice& choice, uint64_t listed_slots,
                                   uint64_t round_size) {
  using enum cli::UniverseChoice::Kind;
  if (choice.kind == kCapacity) return std::nullopt;
  if (choice.kind == kUnlimited) return -1;
  const uint64_t size = choice.kind == kGiven      ? choice.size
                        : choice.kind == kOneRound ? round_size
                                                   : listed_slots;
  return static_cast<int32_t>(std::min<uint64_t>(size, plan::kMaxRanks));
}

// Where every host has one turn, in the inventory's order, its slots can say the same. The layout then stays
// small however many rounds there are.
bool move_turns_to_slots(const std::vector<plan::HostTurn>& turns, plan::Inventory& inventory) {
  const auto is_same = [](const plan::HostTurn& turn, const plan::Host& host) {
    return starters::is_same_host(turn.name, host.name);
  };
  if (!std::ranges::equal(turns, inventory.hosts, is_same)) return false;
  for (size_t i = 0; i < turns.size(); ++i) inventory.hosts[i].slots = turns[i].ranks;
  return true;
}

}  // namespace

Result<std::optional<int32_t>> follow_rounds(const cli::Request& request, const HostLists& lists,
                                             plan::Inventory& inventory, plan::RankRequest& ranks) {
  std::vector<plan::HostTurn> mentions = mentions_of_hosts(lists, inventory, ranks.own_name);
  std::erase_if(mentions, [&](const plan::HostTurn& turn) { return plan::is_spare(inventory, turn.name); });
  if (!request.mapping.excluded.empty())
    std::erase_if(mentions, [&](const plan::HostTurn& turn) {
      return starters::is_same_host(turn.name, ranks.own_name);
    });
  RANKRUN_ASSIGN(const auto per_turn, ranks_per_turn(request, inventory));
  std::vector<plan::HostTurn> turns = plan::round_of_turns(mentions, *request.rounds, per_turn);
  if (turns.empty()) return fail("there is no host to run on");
  const uint64_t round_size = plan::ranks_in(turns);
  const auto universe = universe_of(request.universe, plan::ranks_in(mentions), round_size);
  // rankrun's own --map, or programs that have hosts of their own, decide the order.
  if (request.mapping.kind != plan::Mapping::Kind::kRounds || !lists.of_programs.empty()) return universe;

  const uint64_t default_count = per_turn ? round_size : inventory.rank_count.value_or(round_size);
  uint64_t total = 0;
  for (const cli::ProgramRequest& program : request.programs)
    total += program.rank_count ? *program.rank_count : default_count;
  if (total > plan::kMaxRanks)
    return fail(format("a job has at most {} ranks, not {}", plan::kMaxRanks, total));
  ranks.total = total;
  ranks.per_host.reset();
  inventory.rank_order.clear();
  if (!request.mapping.turns.empty()) return universe;  // -rankmap
  const bool is_in_slots = move_turns_to_slots(turns, inventory);
  ranks.mapping.turns.clear();
  if (!is_in_slots) ranks.mapping.turns = std::move(turns);
  return universe;
}

}  // namespace rankrun::frontend
