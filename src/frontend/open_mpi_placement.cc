#include "frontend/open_mpi_placement.h"

#include <algorithm>
#include <list>
#include <map>

#include "base/host_list.h"
#include "frontend/host_survey.h"
#include "frontend/user_files.h"
#include "os/host.h"
#include "plan/open_mpi_defaults.h"
#include "plan/open_mpi_mapping.h"
#include "starters/address_book.h"
#include "starters/support.h"

namespace rankrun::frontend {
namespace {

using plan::open_mpi::HostList;
using plan::open_mpi::JobToMap;
using plan::open_mpi::Machines;
using plan::open_mpi::MappedJob;
using plan::open_mpi::Mention;

// Beside -H, a host file is not read.
Result<HostList> read_open_mpi_list(const std::vector<cli::HostSource>& sources) {
  const bool has_option = !std::ranges::all_of(sources, &cli::HostSource::is_file);
  HostList list;
  for (const cli::HostSource& source : sources) {
    if (!source.is_file) {
      const Result<> read = plan::open_mpi::read_host_option(source.text, list);
      if (!read) return fail(located("-H", read.error()));
    } else if (!has_option) {
      RANKRUN_ASSIGN(const std::string contents, read_user_file(source.text, plan::kMaxHostFileSize));
      RANKRUN_TRY(plan::open_mpi::read_host_file(contents, printable(source.text), list));
    }
  }
  return list;
}

// Every list of hosts that the job has, and the job in the mapper's terms, which points into them.
class ListedJob {
 public:
  Result<> read(const cli::Request& request) {
    job_ = {.rules = *request.open_mpi,
            .rank_file = request.mapping.turns,
            .per_host = request.ranks_per_host,
            .cpus_per_rank = request.binding.cpus_per_rank,
            .counts_threads = request.binding.counts_threads,
            .oversubscribes = request.oversubscribe};
    // rankrun's own --map.
    if (request.mapping.kind == plan::Mapping::Kind::kCyclic)
      job_.rules.map.kind = plan::open_mpi::MapRule::Kind::kNode;
    if (has_hosts_from_rank_file(request)) {
      HostList& list = lists_.emplace_back();
      for (const plan::HostTurn& turn : job_.rank_file)
        list.mentions.push_back({{.name = turn.name, .slots_given = true}});
      for (const cli::ProgramRequest& program : request.programs)
        job_.programs.push_back({program.rank_count, &list});
      return {};
    }
    RANKRUN_ASSIGN(const HostList* const shared, add_list(request.hosts));
    for (const cli::ProgramRequest& program : request.programs) {
      RANKRUN_ASSIGN(const HostList* const own, add_list(program.hosts));
      job_.programs.push_back({program.rank_count, own != nullptr ? own : shared});
    }
    return {};
  }

  // The default hosts count only where nothing else names one. Their file may be empty.
  Result<> read_default_hosts(const std::vector<cli::HostSource>& sources) {
    RANKRUN_ASSIGN(HostList list, read_open_mpi_list(sources));
    if (!list.mentions.empty()) default_list_ = &lists_.emplace_back(std::move(list));
    return {};
  }

  // Each host once, but for the relative names.
  Result<plan::HostTable> named_hosts() const {
    plan::HostTable table;
    const auto add = [&](const plan::Host& host) -> Result<> {
      if (host.name.starts_with('+') || table.find(host.name) != nullptr) return {};
      return table.add(host);
    };
    for (const HostList& list : lists_) {
      for (const Mention& mention : list.mentions) {
        RANKRUN_TRY(add(mention.host));
      }
    }
    for (const plan::HostTurn& turn : job_.rank_file) {
      RANKRUN_TRY(add({turn.name}));
    }
    return table;
  }

  // Spells every name as the inventory does.
  Result<> adopt_names(const plan::Inventory& inventory, const Environment& caller) {
    for (const plan::InventoryHost& host : inventory.hosts) spellings_[host.name] = host.name;
    starters::AddressBook book({inventory.hosts.begin(), inventory.hosts.end()});
    for (HostList& list : lists_) {
      for (Mention& mention : list.mentions) {
        RANKRUN_ASSIGN(mention.host.name, spelling_of(mention.host, inventory, caller, book));
      }
    }
    for (plan::HostTurn& turn : job_.rank_file) {
      RANKRUN_ASSIGN(turn.name, spelling_of({turn.name}, inventory, caller, book));
    }
    return {};
  }

  void leave_out_spares(const plan::Inventory& inventory) {
    for (HostList& list : lists_)
      std::erase_if(list.mentions,
                    [&](const Mention& mention) { return plan::is_spare(inventory, mention.host.name); });
  }

  const JobToMap& job() const { return job_; }
  const HostList* default_list() const { return default_list_; }

 private:
  // A rank file that names its hosts serves as their list, with a slot for each line. In version 4 it takes
  // the place of any other.
  bool has_hosts_from_rank_file(const cli::Request& request) const {
    const auto is_relative = [](const plan::HostTurn& turn) { return turn.name.starts_with('+'); };
    const auto has_list = [](const cli::ProgramRequest& program) { return !program.hosts.empty(); };
    const bool is_any_listed = !request.hosts.empty() || std::ranges::any_of(request.programs, has_list);
    if (job_.rules.is_version_5 && is_any_listed) return false;
    return !job_.rank_file.empty() && std::ranges::none_of(job_.rank_file, is_relative);
  }

  // Null for no sources.
  Result<const HostList*> add_list(const std::vector<cli::HostSource>& sources) {
    if (sources.empty()) return nullptr;
    RANKRUN_ASSIGN(HostList list, read_open_mpi_list(sources));
    if (list.mentions.empty()) return fail(format("{}: no host is listed", printable(sources.front().text)));
    return &lists_.emplace_back(std::move(list));
  }

  Result<std::string> spelling_of(const plan::Host& host, const plan::Inventory& inventory,
                                  const Environment& caller, starters::AddressBook& book) {
    if (host.name.starts_with('+')) return host.name;
    if (const auto known = spellings_.find(host.name); known != spellings_.end()) return known->second;
    starters::LaunchContext alone{caller, {host}, {}, os::host_name()};
    RANKRUN_TRY(starters::unify_own_names(alone));
    const std::string name = book.name_for(alone.listed[0].name);
    const auto is_it = [&](const plan::Host& each) { return starters::is_same_host(each.name, name); };
    const auto found = std::ranges::find_if(inventory.hosts, is_it);
    if (found == inventory.hosts.end()) {
      return fail(format("{} is not in this job's allocation", printable(host.name)),
                  format("The allocation has {}.", printable(fold_host_list(inventory.names()))));
    }
    spellings_[host.name] = found->name;
    return found->name;
  }

  std::list<HostList> lists_;
  const HostList* default_list_ = nullptr;
  JobToMap job_;
  std::map<std::string, std::string> spellings_;
};

// In an allocation the inventory is all of it, since lists only choose among its hosts.
Result<ResolvedHosts> resolve_open_mpi_hosts(const cli::Request& request, const Environment& caller,
                                             const plan::Inventory* pool, ListedJob& listed,
                                             std::vector<std::string>& notes) {
  std::vector<std::string> first_notes;
  RANKRUN_ASSIGN(ResolvedHosts unlisted, resolve_hosts(request, caller, {}, pool, first_notes));
  const bool is_allocated = !unlisted.inventory.scheduler.empty();
  if (request.open_mpi->needs_allocation && !is_allocated)
    return fail("Open MPI's settings require an allocation, and this is not a scheduler's job");
  HostLists lists;
  RANKRUN_ASSIGN(lists.of_job, listed.named_hosts());
  if (lists.of_job.hosts().empty() && !is_allocated && pool == nullptr) {
    RANKRUN_TRY(listed.read_default_hosts(request.default_hosts));
    RANKRUN_ASSIGN(lists.of_job, listed.named_hosts());
  }
  if (!lists.of_job.hosts().empty() && (!is_allocated || pool != nullptr))
    return resolve_hosts(request, caller, lists, pool, notes);
  notes.insert(notes.end(), first_notes.begin(), first_notes.end());
  return unlisted;
}

// A scheduler's hosts are taken to be like the launch host if that is one of them, and all have its slots.
bool are_like_own_host(const Machines& machines) {
  if (!machines.are_allocated || !machines.own) return false;
  const uint32_t own_slots = machines.hosts[*machines.own].slots;
  return std::ranges::all_of(machines.hosts, [&](const plan::Host& host) { return host.slots == own_slots; });
}

// Maps with the launch host's numbers, and again with those of the hosts that got ranks. If that brings in
// further hosts, all the rest are asked.
Result<MappedJob> map_with_true_units(const JobToMap& job, const Machines& machines, HostSurvey& survey,
                                      bool may_ask) {
  IdSet unasked = IdSet::between(0, may_ask ? machines.hosts.size() : 0);
  if (machines.own) unasked.remove(*machines.own);
  for (bool is_first = true;; is_first = false) {
    bool has_counted = false;
    Machines watched = machines;
    watched.units = [&](HostId host, plan::Level level) {
      has_counted = true;
      return survey.count(host, level);
    };
    watched.cpu_quota = [&](HostId host) { return survey.cpu_quota(host); };
    Result<MappedJob> mapped = plan::open_mpi::map_job(job, watched);
    if (survey.failure()) return fail(*survey.failure());
    const bool is_in_doubt = mapped ? mapped->relies_on_units && mapped->used_hosts.overlaps(unasked)
                                    : has_counted && !unasked.empty();
    if (!is_in_doubt) return mapped;
    const IdSet wanted = mapped && is_first ? mapped->used_hosts.common(unasked) : unasked;
    RANKRUN_TRY(survey.ask(wanted));
    unasked.remove(wanted);
  }
}

plan::BindingRequest settled_binding(const cli::Request& request, const plan::Inventory& inventory,
                                     MappedJob& mapped, bool is_pooled) {
  plan::BindingRequest binding = request.binding;
  if (!mapped.listed.empty()) {
    binding.listed = std::move(mapped.listed);
    binding.listed_by_rank = true;
  }
  if (!mapped.binding) return binding;
  binding.needs_all_levels = std::max({mapped.binding->map_level, mapped.binding->order_level,
                                       mapped.binding->level}) > plan::Level::kSocket;
  // A default gives way to rankrun's own options, to a pool, and to CPUs that the scheduler gave each slot.
  const auto has_slot_cpus = [](const plan::InventoryHost& host) { return !host.slot_cpus.empty(); };
  const bool has_other_binding = binding.level || binding.gpus_per_rank > 0 || is_pooled ||
                                 std::ranges::any_of(inventory.hosts, has_slot_cpus);
  if (mapped.binding->is_required || !has_other_binding) binding.open_mpi = std::move(mapped.binding);
  return binding;
}

}  // namespace

Result<OpenMpiPlacement> place_as_open_mpi(const cli::Request& request, const Environment& caller,
                                           const plan::Inventory* pool, std::vector<std::string>& notes) {
  ListedJob listed;
  RANKRUN_TRY(listed.read(request));
  RANKRUN_ASSIGN(ResolvedHosts hosts, resolve_open_mpi_hosts(request, caller, pool, listed, notes));
  plan::Inventory& inventory = hosts.inventory;
  RANKRUN_TRY(listed.adopt_names(inventory, caller));
  RANKRUN_TRY(plan::hold_back_spares(inventory, request.restarts.spares));
  listed.leave_out_spares(inventory);

  const std::string own_name = os::host_name();
  RANKRUN_ASSIGN(const plan::HostTable named, listed.named_hosts());
  const bool ignores_allocation = request.open_mpi->ignores_allocation;
  Machines machines{.hosts = inventory.hosts,
                    .are_allocated = (!inventory.scheduler.empty() && !ignores_allocation) ||
                                     (pool != nullptr && named.hosts().empty()),
                    .default_list = listed.default_list(),
                    .leaves_out_own = !request.mapping.excluded.empty()};
  for (HostId host = 0; host < machines.hosts.size() && !machines.own; ++host) {
    if (starters::is_same_host(machines.hosts[host].name, own_name)) machines.own = host;
  }
  HostSurvey survey(request, caller, inventory);
  const bool may_ask = pool == nullptr && !are_like_own_host(machines);
  RANKRUN_ASSIGN(MappedJob mapped, map_with_true_units(listed.job(), machines, survey, may_ask));

  plan::BindingRequest binding = settled_binding(request, inventory, mapped, pool != nullptr);
  const plan::open_mpi::MapRule map = plan::open_mpi::mapping_of(listed.job());
  if (!may_ask && map.kind == plan::open_mpi::MapRule::Kind::kPerUnit && map.level != plan::Level::kNone) {
    binding.spread = map.level;
    binding.needs_all_levels |= map.level > plan::Level::kSocket;
    binding.assumed_units = survey.count(0, map.level);
  }
  for (HostId host = 0; host < inventory.hosts.size(); ++host)
    inventory.hosts[host].capacity = mapped.slots[host];
  uint32_t total = 0;
  for (const plan::HostTurn& turn : mapped.turns) total += turn.ranks;
  plan::RankRequest ranks{.total = total,
                          .mapping = {.turns = std::move(mapped.turns), .excluded = request.mapping.excluded},
                          .own_name = own_name};
  RANKRUN_ASSIGN(plan::PlacedJob placed, plan::place_job(std::move(inventory), std::move(ranks),
                                                         request.oversubscribe || ignores_allocation));
  inventory = std::move(placed.inventory);
  return OpenMpiPlacement{std::move(hosts), std::move(placed.layout), std::move(binding)};
}

}  // namespace rankrun::frontend
