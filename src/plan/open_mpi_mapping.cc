#include "plan/open_mpi_mapping.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <unordered_map>

#include "base/text.h"
#include "plan/open_mpi_defaults.h"
#include "plan/open_mpi_shares.h"

namespace rankrun::plan::open_mpi {
namespace {

constexpr uint64_t kNoLimit = kMaxRanks;

// What the mapper keeps about each host.
struct HostState {
  std::optional<uint64_t> slots;  // none: as many as it has cores
  uint64_t max_slots = kNoLimit;
  uint64_t used = 0;
  std::optional<size_t> arrival;  // its position among the hosts that have got a process
};

// A host that a program may use, and the slots that the program's list gives it there.
struct Target {
  HostId host = 0;
  std::optional<uint64_t> slots;
};

class Mapper {
 public:
  Mapper(const JobToMap& job, const Machines& machines)
      : job_(job),
        rules_(job.rules),
        machines_(machines),
        map_(mapping_of(job)),
        rank_(ranking_of(job, map_)),
        states_(machines.hosts.size()) {
    for (HostId host = 0; host < states_.size(); ++host) ids_.try_emplace(machines.hosts[host].name, host);
  }

  Result<MappedJob> run() {
    RANKRUN_TRY(count_slots());
    std::vector<Rank> program_starts;
    for (const ProgramToMap& program : job_.programs) {
      if (size_ > 0) program_starts.push_back(size_);
      RANKRUN_TRY(map_program(program));
    }
    RANKRUN_ASSIGN(const bool is_oversubscribed, check_slots());
    if (!mapped_.listed.empty() && mapped_.listed.size() != size_)
      return fail("only some lines of the file for --map-by seq give CPUs",
                  "Give them on every line, or on none.");
    if (job_.rank_file.empty() && mapped_.listed.empty())
      mapped_.binding = binding_of(job_, is_size_known_early() ? size_ : 0, is_oversubscribed);
    if (mapped_.binding) {
      mapped_.binding->program_starts = std::move(program_starts);
      if (!mapped_.binding->is_required) mapped_.binding->unbound_ranks = std::move(unbound_ranks_);
      // Version 4 lets a binding that it chose itself overload too, as long as the slots suffice.
      const auto has_slots = [&](HostId host) { return states_[host].slots.has_value(); };
      mapped_.binding->may_overload |= job_.oversubscribes && !rules_.is_version_5 &&
                                       std::ranges::all_of(mapped_.used_hosts.ids(), has_slots);
    }
    for (HostId host = 0; host < states_.size(); ++host)
      mapped_.slots.push_back(std::min(slots_of(host), kNoLimit));
    return std::move(mapped_);
  }

 private:
  // Open MPI chooses its defaults before it maps, and takes a job that it has not counted yet for a small
  // one.
  bool is_size_known_early() const {
    if (job_.programs.front().rank_count) return true;
    if (rules_.is_version_5) return map_.kind != MapRule::Kind::kSequence;
    return !machines_.are_allocated || map_.kind == MapRule::Kind::kPerUnit;
  }

  // ---- Hosts and their slots ----

  Level cpu_level() const { return job_.counts_threads ? Level::kThread : Level::kCore; }
  const std::string& name_of(HostId host) const { return machines_.hosts[host].name; }

  // One host takes all the ranks that were asked for whatever its slots, and so need not be looked at.
  bool do_slots_matter() const {
    return states_.size() > 1 || !job_.programs.front().rank_count || rules_.forbids_oversubscription;
  }

  uint64_t slots_of(HostId host) const {
    if (states_[host].slots) return *states_[host].slots;
    const uint32_t units = machines_.units(host, rules_.slot_level.value_or(cpu_level()));
    // Open MPI knows no quota. So a job that states its size keeps the slots that it would have there.
    if (job_.programs.front().rank_count) return units;
    return std::min(units, machines_.cpu_quota(host).value_or(units));
  }

  // A host that a file names once without a count has its default, and each further mention adds a slot.
  static void add_up(std::vector<Target>& targets, std::map<HostId, size_t>& positions, HostId host,
                     const Host& mention) {
    const auto [position, is_new] = positions.try_emplace(host, targets.size());
    if (is_new) {
      targets.push_back({host, mention.slots_given ? std::optional<uint64_t>(mention.slots) : std::nullopt});
      return;
    }
    std::optional<uint64_t>& slots = targets[position->second].slots;
    slots = slots.value_or(1) + mention.slots;
  }

  // In Open MPI's own order, which has the launch host first.
  std::vector<HostId> all_hosts() const {
    std::vector<HostId> hosts = IdSet::between(0, states_.size()).ids();
    std::ranges::stable_partition(hosts, [&](HostId host) { return host == machines_.own; });
    if (rules_.most_hosts > 0 && hosts.size() > rules_.most_hosts) hosts.resize(rules_.most_hosts);
    return hosts;
  }

  Result<std::vector<HostId>> hosts_called(const std::string& name, const std::vector<HostId>& among) const {
    if (const auto known = ids_.find(name); known != ids_.end()) return std::vector{known->second};
    const std::string_view rest = std::string_view(name).substr(std::min<size_t>(name.size(), 2));
    if (const auto position = parse_integer<size_t>(rest);
        name.starts_with("+n") && position && *position < among.size())
      return std::vector{among[*position]};
    if (name.starts_with("+e")) {
      std::vector<HostId> empty = among;
      std::erase_if(empty, [&](HostId host) { return states_[host].used > 0; });
      const auto wanted =
          rest.empty() ? empty.size() : parse_integer<size_t>(rest.substr(rest.starts_with(':') ? 1 : 0));
      if (wanted && *wanted <= empty.size())
        return std::vector(empty.begin(), empty.begin() + static_cast<ptrdiff_t>(*wanted));
    }
    return fail(format("{} is not one of the job's hosts, which are {}", in_quotes(name),
                       printable(fold_names({machines_.hosts.begin(), machines_.hosts.end()}))));
  }

  // Outside an allocation, any -H alone decides which hosts the job has, and their slots. A host file then
  // only chooses among those. So it does when the launch host is the whole allocation.
  void reduce_to_a_choice(std::vector<Target>& targets_of_file) const {
    const auto is_named = [&](const Target& target) { return named_by_options_.contains(target.host); };
    const bool chooses_among_named = std::ranges::any_of(targets_of_file, is_named);
    const bool is_lone_allocated_host = machines_.are_allocated && states_.size() == 1 && machines_.own;
    if (chooses_among_named) std::erase_if(targets_of_file, std::not_fn(is_named));
    if (!chooses_among_named && !is_lone_allocated_host) return;
    for (Target& target : targets_of_file) target.slots.reset();
  }

  Result<std::vector<Target>> targets_of_list(const HostList& list, bool with_relative) const {
    std::vector<Target> targets;
    std::map<HostId, size_t> positions;
    const std::vector<HostId> all = all_hosts();
    for (const Mention& mention : list.mentions) {
      if (mention.is_relative() && !with_relative) continue;
      RANKRUN_ASSIGN(const std::vector<HostId> hosts, hosts_called(mention.host.name, all));
      for (const HostId host : hosts) add_up(targets, positions, host, mention.host);
    }
    if (list.is_from_file) reduce_to_a_choice(targets);
    return targets;
  }

  void note_hosts_named_by_options() {
    for (const ProgramToMap& program : job_.programs) {
      if (program.list == nullptr || program.list->is_from_file) continue;
      for (const Mention& mention : program.list->mentions) {
        // A name that is not known is refused when the slots are counted.
        const auto known = ids_.find(mention.host.name);
        if (known != ids_.end()) named_by_options_.add(known->second);
      }
    }
  }

  // Each -H adds its slots in version 5, and replaces them in 4. A file's count once however many programs
  // use it.
  Result<> count_slots() {
    for (HostId host = 0; machines_.are_allocated && host < states_.size(); ++host)
      states_[host].slots = machines_.hosts[host].slots;
    if (!machines_.are_allocated) note_hosts_named_by_options();
    std::set<const HostList*> lists;
    for (const ProgramToMap& program : job_.programs) {
      if (program.list == nullptr || lists.contains(program.list)) continue;
      lists.insert(program.list);
      RANKRUN_TRY(count_slots_of(*program.list));
    }
    if (machines_.default_list != nullptr && !lists.contains(machines_.default_list)) {
      RANKRUN_TRY(count_slots_of(*machines_.default_list));
    }
    for (HostState& state : states_) {
      if (!state.slots && rules_.default_slots > 0) state.slots = rules_.default_slots;
    }
    return {};
  }

  Result<> count_slots_of(const HostList& list) {
    RANKRUN_ASSIGN(const std::vector<Target> targets, targets_of_list(list, false));
    if (machines_.are_allocated) return {};
    IdSet counted_hosts;
    for (const Target& target : targets) counted_hosts.add(target.host);
    for (const Mention& mention : list.mentions) {
      if (mention.is_relative()) continue;
      const HostId host = ids_.at(mention.host.name);
      HostState& state = states_[host];
      if (!counted_hosts.contains(host)) state.slots = state.slots.value_or(0);
      if (mention.max_slots > 0 && !named_by_options_.contains(host)) state.max_slots = mention.max_slots;
    }
    for (const Target& target : targets) {
      std::optional<uint64_t>& slots = states_[target.host].slots;
      if (!target.slots || (slots && list.is_from_file)) continue;
      slots = *target.slots + (rules_.is_version_5 ? slots.value_or(0) : 0);
    }
    return {};
  }

  // A list before the first program is that program's own. Later ones that have none go over the hosts on
  // which Open MPI has daemons, in its own order.
  bool has_only_an_earlier_list(const ProgramToMap& program) const {
    const ProgramToMap& first = job_.programs.front();
    return !rules_.has_app_file && &program != &first && program.list != nullptr &&
           program.list == first.list;
  }

  // Among the programs of an app file, version 5 keeps the order of -H only while the last host has room.
  bool starts_afresh(const ProgramToMap& program) const {
    const HostList* const list = job_.programs.front().list;
    if (mapped_.turns.empty() || list == nullptr || program.list != list || list->is_from_file) return false;
    const HostId last = ids_.at(mapped_.turns.back().name);
    return states_[last].used >= slots_of(last);
  }

  Result<std::vector<Target>> targets_of(const ProgramToMap& program) const {
    const std::vector<HostId> all = all_hosts();
    std::vector<Target> targets;
    if (program.list == nullptr) {
      for (const HostId host : all) targets.push_back({host});
    } else {
      RANKRUN_ASSIGN(targets, targets_of_list(*program.list, true));
    }
    const bool uses_daemons = has_only_an_earlier_list(program);
    if (uses_daemons && machines_.are_allocated && machines_.own &&
        std::ranges::find(targets, *machines_.own, &Target::host) == targets.end())
      targets.push_back({*machines_.own});

    std::vector<size_t> positions(states_.size(), SIZE_MAX);
    for (size_t i = 0; i < all.size(); ++i) positions[all[i]] = i;
    std::erase_if(targets, [&](const Target& target) {
      return positions[target.host] == SIZE_MAX || (machines_.leaves_out_own && target.host == machines_.own);
    });
    // Version 4 always ignores the order of a list.
    if (!rules_.is_version_5 || uses_daemons || starts_afresh(program))
      std::ranges::sort(targets, {}, [&](const Target& target) { return positions[target.host]; });
    // It begins where the last program began, if that host has room left.
    const auto has_to_lead = [&](const Target& target) {
      return target.host == last_start_ && free_slots(program, target) > 0;
    };
    if (uses_daemons && !rules_.is_version_5)
      std::ranges::rotate(targets, std::ranges::find_if(targets, has_to_lead));
    if (targets.empty()) return fail("there is no host to run on");
    return targets;
  }

  // Under --oversubscribe, version 4 looks at max_slots only between programs, to drop a host that is past
  // it.
  bool may_pass_max_slots() const { return job_.oversubscribes && !rules_.is_version_5; }

  uint64_t room_below_max_slots(const HostState& state) const {
    if (may_pass_max_slots() && state.used <= state.max_slots) return kNoLimit;
    return state.max_slots - std::min(state.max_slots, state.used);
  }

  // What programs that share a list have left of it.
  uint64_t free_slots(const ProgramToMap& program, const Target& target) const {
    const uint64_t slots = slots_of(target.host);
    const uint64_t free = slots - std::min(slots, states_[target.host].used);
    if (!target.slots) return free;
    const auto earlier = taken_of_list_.find({program.list, target.host});
    const uint64_t taken = earlier == taken_of_list_.end() ? 0 : earlier->second;
    return std::min(free, *target.slots - std::min(*target.slots, taken));
  }

  // Whether any host has more ranks than slots.
  Result<bool> check_slots() const {
    bool is_oversubscribed = false;
    for (const HostId host : mapped_.used_hosts.ids()) {
      const HostState& state = states_[host];
      if (state.used > state.max_slots && !may_pass_max_slots()) {
        return fail(format("{} would run on {}, whose max_slots is {}", counted(state.used, "rank"),
                           name_of(host), state.max_slots));
      }
      // A host with more ranks than cores finds out by itself that it cannot bind them.
      if ((!state.slots && !rules_.forbids_oversubscription) || state.used <= slots_of(host)) continue;
      is_oversubscribed = true;
      if (!rules_.forbids_oversubscription) continue;
      return fail(format("{} would run on {}, which has {}", counted(state.used, "rank"), name_of(host),
                         counted(slots_of(host), "slot")),
                  "Oversubscription has been forbidden. Lower -n, or give the hosts more slots.");
    }
    return is_oversubscribed || exceeds_a_list_;
  }

  // ---- How many processes each host gets ----

  Counts units_of(const std::vector<Target>& targets, Level level, uint64_t factor) {
    Counts counts;
    for (const Target& target : targets)
      counts.push_back(factor * (level == Level::kNone ? 1 : machines_.units(target.host, level)));
    mapped_.relies_on_units |= level != Level::kNone;
    return counts;
  }

  // `free`, lowered to the processes for which each host has CPUs left.
  Counts within_cpus(const std::vector<Target>& targets, Counts free) {
    const bool by_list = rules_.is_version_5 && !rules_.cpu_list.empty() && !rules_.bind.may_overload;
    if (!by_list && !is_limited_by_cpus(job_)) return free;
    for (size_t i = 0; i < targets.size(); ++i) {
      const uint64_t room =
          by_list ? rules_.cpu_list_items
                  : machines_.units(targets[i].host, cpu_level()) / std::max(job_.cpus_per_rank, 1U);
      const uint64_t left = room - std::min(room, states_[targets[i].host].used);
      mapped_.relies_on_units |= !by_list && left < free[i];
      free[i] = std::min(free[i], left);
    }
    return free;
  }

  Result<Counts> shares_per_unit(const ProgramToMap& program, const std::vector<Target>& targets,
                                 const Counts& free) {
    Counts limits = units_of(targets, map_.level, map_.count);
    const bool skips_full_hosts = sum_of(free) > 0 && !job_.oversubscribes;
    Counts within_slots;
    for (size_t i = 0; i < targets.size(); ++i) {
      if (skips_full_hosts && free[i] == 0) limits[i] = 0;
      within_slots.push_back(std::min(limits[i], free[i]));
    }
    // Version 5 goes on to the next host when one has no slot left.
    const bool keeps_to_slots = rules_.is_version_5 && skips_full_hosts && program.rank_count &&
                                *program.rank_count <= sum_of(within_slots);
    if (keeps_to_slots) limits = std::move(within_slots);
    const uint64_t total = program.rank_count.value_or(std::min(sum_of(limits), kNoLimit + 1));
    if (total > sum_of(limits)) {
      return fail(
          format("{} do not fit on {} with {} for each {}", counted(total, "rank"),
                 counted(targets.size(), "host"), map_.count, map_.level == Level::kNone ? "host" : "unit"),
          "Raise that number, lower -n or add hosts.");
    }
    Counts shares(targets.size());
    fill_in_order(shares, limits, total);
    return shares;
  }

  uint64_t default_rank_count(const std::vector<Target>& targets, const Counts& free) {
    if (rules_.is_version_5 && !rules_.cpu_list.empty()) return rules_.cpu_list_items;
    Counts ranks = job_.cpus_per_rank > 1 ? within_cpus(targets, free) : free;
    // In version 4 each slot that a list gives is a rank, however many CPUs that takes.
    for (size_t i = 0; i < targets.size(); ++i) {
      if (!rules_.is_version_5 && targets[i].slots) ranks[i] = free[i];
    }
    const uint64_t total = sum_of(ranks);
    return std::clamp<uint64_t>(total, 1, kNoLimit + 1);
  }

  void share_within(Counts& shares, const Counts& limits, const std::vector<Target>& targets,
                    uint64_t total) {
    const bool by_node = map_.kind == MapRule::Kind::kNode;
    if (map_.spans) {
      deal_in_rounds(shares, limits, units_of(targets, map_.level, 1), total);
    } else if (by_node && rules_.is_version_5) {
      deal_in_rounds(shares, limits, Counts(targets.size(), 1), total);
    } else if (by_node) {
      divide_evenly(shares, limits, total);
    } else {
      fill_in_order(shares, limits, total);
    }
  }

  Counts shares_by_slots(const ProgramToMap& program, const std::vector<Target>& targets,
                         const Counts& free) {
    const uint64_t total = program.rank_count ? *program.rank_count : default_rank_count(targets, free);
    Counts ceilings;
    for (const Target& target : targets) {
      const HostState& state = states_[target.host];
      // Only --oversubscribe puts ranks on a host that is listed with no slots.
      const bool is_closed = (target.slots == 0 || state.slots == 0) && !job_.oversubscribes;
      ceilings.push_back(is_closed ? 0 : room_below_max_slots(state));
    }
    Counts shares(targets.size());
    if (job_.per_host || rules_.per_socket > 0) {
      const Level level = job_.per_host ? Level::kNone : Level::kSocket;
      deal_in_rounds(shares, ceilings, units_of(targets, level, job_.per_host.value_or(rules_.per_socket)),
                     total);
      return shares;
    }
    if (map_.spans && !rules_.is_version_5) return spread_over_units(units_of(targets, map_.level, 1), total);

    const bool ignores_slots = map_.kind == MapRule::Kind::kNode &&
                               (total > sum_of(free) || (rules_.is_version_5 && job_.oversubscribes));
    if (!ignores_slots) {
      // Where the CPUs cannot hold the job, the slots alone decide, and the hosts then bind or fail.
      const Counts bindable = targets.size() > 1 ? within_cpus(targets, free) : free;
      share_within(shares, total <= sum_of(bindable) ? bindable : free, targets, total);
    }
    deal_in_rounds(shares, ceilings, Counts(targets.size(), 1), total);
    return shares;
  }

  // ---- Numbering ----

  void append(HostId host, uint64_t count) {
    if (count == 0) return;
    std::vector<HostTurn>& turns = mapped_.turns;
    if (turns.empty() || turns.back().name != name_of(host)) turns.push_back({name_of(host), 0});
    turns.back().ranks += count;
    size_ += count;
    states_[host].used += count;
    mapped_.used_hosts.add(host);
  }

  // Version 5 gives up its own binding on a host whose slots it would fill beyond the CPUs.
  bool stays_unbound(HostId host, uint64_t free) const {
    return rules_.is_version_5 && map_.kind == MapRule::Kind::kSlot && !rules_.bind.level &&
           !job_.oversubscribes && job_.cpus_per_rank <= 1 && rules_.cpu_list.empty() &&
           states_[host].slots && free > machines_.units(host, cpu_level());
  }

  // Hosts come in the order in which they got their first processes, of any program.
  void number_ranks(const std::vector<Target>& targets, Counts shares, const Counts& free) {
    std::vector<size_t> order;
    for (size_t i = 0; i < targets.size(); ++i) {
      if (shares[i] == 0) continue;
      order.push_back(i);
      std::optional<size_t>& arrival = states_[targets[i].host].arrival;
      if (arrival) continue;
      arrival = arrivals_;
      ++arrivals_;
    }
    std::ranges::sort(order, {}, [&](size_t i) { return *states_[targets[i].host].arrival; });
    const Counts steps = rank_.kind == RankRule::Kind::kNode   ? Counts(targets.size(), 1)
                         : rank_.kind == RankRule::Kind::kSpan ? units_of(targets, *rank_.level, 1)
                                                               : shares;
    for (bool is_first_round = true; !order.empty(); is_first_round = false) {
      for (const size_t i : order) {
        if (is_first_round && stays_unbound(targets[i].host, free[i])) {
          unbound_ranks_.add(size_);
          mapped_.relies_on_units = true;
        }
        const uint64_t count = std::clamp<uint64_t>(steps[i], 1, shares[i]);
        append(targets[i].host, count);
        shares[i] -= count;
      }
      std::erase_if(order, [&](size_t i) { return shares[i] == 0; });
    }
  }

  // ---- Programs ----

  Result<> follow_rank_file(const ProgramToMap& program) {
    RANKRUN_ASSIGN(const std::vector<Target> targets, targets_of(program));
    std::vector<HostId> hosts;
    hosts.reserve(targets.size());
    for (const Target& target : targets) hosts.push_back(target.host);
    const size_t end = program.rank_count ? size_ + *program.rank_count : job_.rank_file.size();
    while (size_ < std::min(end, job_.rank_file.size())) {
      RANKRUN_ASSIGN(const std::vector<HostId> named, hosts_called(job_.rank_file[size_].name, hosts));
      if (named.size() != 1) return fail(format("rank {} needs one host", size_));
      append(named.front(), 1);
    }
    return {};
  }

  // Programs that share a list each go on where the last one stopped.
  Result<> follow_sequence(const ProgramToMap& program) {
    const HostList* list = program.list != nullptr ? program.list : machines_.default_list;
    if (list == nullptr) return fail("--map-by seq needs a list of hosts", "Give one with --hostfile or -H.");
    const std::vector<HostId> all = all_hosts();
    size_t& next = sequence_positions_[list];
    const Rank first = size_;
    for (; next < list->mentions.size() && size_ - first != program.rank_count; ++next) {
      const Mention& mention = list->mentions[next];
      RANKRUN_ASSIGN(const std::vector<HostId> named, hosts_called(mention.host.name, all));
      if (named.empty() || (machines_.leaves_out_own && named.front() == machines_.own)) continue;
      append(named.front(), 1);
      if (mention.cpus && !rules_.is_version_5) mapped_.listed.push_back(*mention.cpus);
    }
    if (size_ - first >= program.rank_count.value_or(1)) return {};
    return fail(format("{} were asked for, and --map-by seq finds hosts for {}",
                       counted(program.rank_count.value_or(1), "rank"), size_ - first));
  }

  Result<> map_program(const ProgramToMap& program) {
    if (!job_.rank_file.empty()) return follow_rank_file(program);
    if (map_.kind == MapRule::Kind::kSequence) return follow_sequence(program);
    RANKRUN_ASSIGN(const std::vector<Target> targets, targets_of(program));
    Counts free;
    for (const Target& target : targets) {
      free.push_back(free_slots(program, target));
      mapped_.relies_on_units |= !states_[target.host].slots && do_slots_matter() &&
                                 (map_.kind != MapRule::Kind::kPerUnit || rules_.forbids_oversubscription);
    }
    RANKRUN_ASSIGN(const Counts shares, map_.kind == MapRule::Kind::kPerUnit
                                            ? shares_per_unit(program, targets, free)
                                            : shares_by_slots(program, targets, free));
    const uint64_t count = sum_of(shares);
    if (size_ + count > kMaxRanks) return fail(format("a job has at most {} ranks", kMaxRanks));
    if (count < program.rank_count.value_or(1)) {
      return fail(format("{} were asked for, and the hosts take {}",
                         counted(program.rank_count.value_or(1), "rank"), count),
                  "A host takes none if it has no slots, and no more than its max_slots.");
    }
    for (size_t i = 0; i < targets.size(); ++i) {
      exceeds_a_list_ |= targets[i].slots && shares[i] > free[i];
      taken_of_list_[{program.list, targets[i].host}] += shares[i];
    }
    last_start_ =
        targets[std::ranges::find_if(shares, [](uint64_t share) { return share > 0; }) - shares.begin()].host;
    number_ranks(targets, shares, free);
    return {};
  }

  const JobToMap& job_;
  const Rules& rules_;
  const Machines& machines_;
  MapRule map_;
  RankRule rank_;
  std::vector<HostState> states_;
  std::unordered_map<std::string_view, HostId> ids_;
  IdSet named_by_options_;  // by any -H; empty in an allocation
  std::map<std::pair<const HostList*, HostId>, uint64_t> taken_of_list_;
  std::map<const HostList*, size_t> sequence_positions_;
  size_t arrivals_ = 0;
  std::optional<HostId> last_start_;  // the first host of the program that was mapped last
  bool exceeds_a_list_ = false;
  IdSet unbound_ranks_;
  Rank size_ = 0;
  MappedJob mapped_;
};

}  // namespace

Result<MappedJob> map_job(const JobToMap& job, const Machines& machines) {
  uint64_t asked = 0;
  for (const ProgramToMap& program : job.programs) asked += program.rank_count.value_or(0);
  if (asked > kMaxRanks) return fail(format("a job has at most {} ranks, not {}", kMaxRanks, asked));
  return Mapper(job, machines).run();
}

}  // namespace rankrun::plan::open_mpi
