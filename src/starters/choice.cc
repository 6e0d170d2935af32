#include "starters/choice.h"

#include <algorithm>
#include <array>

#include "os/cgroup.h"
#include "os/host.h"
#include "os/network.h"
#include "starters/address_book.h"
#include "starters/support.h"

namespace rankrun::starters {
namespace {

constexpr std::array kStarters{&kFlux, &kSlurm, &kLsf, &kPbs, &kGridEngine, &kSsh, &kLocal, &kJoin};

std::string outcome_for(const Starter& starter, bool applies, const Starter& chosen,
                        const std::string& wanted) {
  if (&starter == &chosen) return wanted.empty() ? "chosen" : "chosen by --starter";
  if (!applies) return "passed over";
  return wanted.empty() ? format("passed over for {}", chosen.name) : "passed over for --starter " + wanted;
}

}  // namespace

Result<> unify_own_names(LaunchContext& context) {
  std::optional<std::vector<os::InterfaceAddress>> interfaces;
  const auto is_own_address = [&](const std::string& name) {
    const auto address = os::Endpoint::from_address(name);
    if (address && !interfaces) interfaces = os::interface_addresses();
    return address && std::ranges::any_of(*interfaces, [&](const os::InterfaceAddress& own) {
             return own.endpoint.address_bytes() == address->address_bytes();
           });
  };
  plan::HostTable table;
  for (plan::Host host : context.listed) {
    const bool is_here =
        host.name == "localhost" || is_same_host(host.name, context.host_name) || is_own_address(host.name);
    if (is_here && (host.user.empty() || host.user == variable(context, "USER"))) {
      host.name = context.host_name;
      host.user.clear();
    }
    RANKRUN_TRY(table.add(std::move(host)));
  }
  context.listed = table.hosts();
  return {};
}

std::vector<std::string_view> starter_names() {
  std::vector<std::string_view> names;
  names.reserve(kStarters.size());
  for (const Starter* starter : kStarters) names.push_back(starter->name);
  return names;
}

Result<Choice> Choice::make(LaunchContext context, const std::string& wanted,
                            std::vector<std::string>& notes) {
  RANKRUN_TRY(unify_own_names(context));
  Choice choice;
  choice.context_ = std::move(context);
  RANKRUN_TRY(choice.choose_starter(wanted, notes));
  if (choice.scheduler_ == nullptr) return choice;
  RANKRUN_ASSIGN(choice.allocation_, choice.scheduler_->read_allocation(choice.context_));
  choice.context_.starts_through_scheduler = choice.starter_ == choice.scheduler_;
  if (choice.scheduler_->consult != nullptr) choice.scheduler_->consult(choice.context_, choice.allocation_);
  const std::vector<plan::Host>& hosts = choice.allocation_.hosts;
  for (size_t i = 0; i < hosts.size(); ++i) choice.allocated_positions_[hosts[i].name] = i;
  return choice;
}

Result<Choice> Choice::with_more_hosts(const std::vector<plan::Host>& hosts,
                                       const std::string& wanted) const {
  Choice larger = *this;
  std::vector<plan::Host>& listed = larger.context_.listed;
  listed.insert(listed.end(), hosts.begin(), hosts.end());
  RANKRUN_TRY(unify_own_names(larger.context_));
  std::vector<std::string> notes;
  RANKRUN_TRY(scheduler_ == nullptr ? larger.choose_starter(wanted, notes) : Result<>());
  return larger;
}

Result<> Choice::choose_starter(const std::string& wanted, std::vector<std::string>& notes) {
  std::vector<Fitness> fitness;
  const Starter* best = &kLocal;
  for (const Starter* starter : kStarters) {
    fitness.push_back(starter->assess(context_));
    if (fitness.back().applies && starter->priority > best->priority) best = starter;
    if (starter->name == wanted) starter_ = starter;
  }
  if (wanted.empty()) starter_ = best;
  if (starter_ == nullptr)
    return fail(format("--starter needs one of {}, not {}", join(starter_names(), ", "), in_quotes(wanted)));

  for (size_t i = 0; i < kStarters.size(); ++i) {
    const Starter* starter = kStarters[i];
    const std::string outcome = outcome_for(*starter, fitness[i].applies, *starter_, wanted);
    notes.push_back(format("starter {} (priority {}): {}; {}", starter->name, starter->priority, outcome,
                           fitness[i].reason));
    if (starter == starter_ && starter->read_allocation != nullptr && !fitness[i].applies) {
      return fail(format("--starter {} works only inside such a job, and {}", wanted, fitness[i].reason));
    }
  }
  const Starter* owner = starter_ == &kSsh && context_.keeps_ssh_to_allocation ? best : starter_;
  if (owner->read_allocation != nullptr) scheduler_ = owner;
  return {};
}

Result<Start> Choice::prepare_start(const std::vector<plan::Host>& hosts,
                                    const std::vector<std::string>& earlier_command) const {
  const std::vector<std::string>& extra = context_.starter_arguments;
  if (starter_ == &kSsh && !extra.empty()) {
    LaunchContext context = context_;
    if (context.ssh_command.empty()) context.ssh_command = {"ssh"};
    context.ssh_command.insert(context.ssh_command.end(), extra.begin(), extra.end());
    return starter_->prepare({context, allocation_, hosts, earlier_command});
  }
  RANKRUN_ASSIGN(Start start, starter_->prepare({context_, allocation_, hosts, earlier_command}));
  // srun's earlier command has them already. They go first, so that the words that agents depend on win.
  const bool takes_extra =
      starter_ == &kLsf || starter_ == &kGridEngine || (starter_ == &kSlurm && earlier_command.empty());
  std::vector<std::string>& command = start.method.command;
  if (takes_extra && !command.empty()) command.insert(command.begin() + 1, extra.begin(), extra.end());
  return start;
}

const plan::Host* Choice::allocated(const std::string& name) const {
  if (const auto exact = allocated_positions_.find(name); exact != allocated_positions_.end())
    return &allocation_.hosts[exact->second];
  const auto found = std::ranges::find_if(
      allocation_.hosts, [&](const plan::Host& host) { return is_same_host(host.name, name); });
  return found == allocation_.hosts.end() ? nullptr : &*found;
}

Result<std::vector<plan::Host>> Choice::chosen_hosts() const {
  if (scheduler_ == nullptr)
    return context_.listed.empty() ? std::vector<plan::Host>{{context_.host_name}} : context_.listed;
  if (context_.listed.empty()) return allocation_.hosts;
  plan::HostTable chosen;
  std::vector<plan::Host> outside;
  AddressBook book(allocation_.hosts);
  for (const plan::Host& host : context_.listed) {
    const plan::Host* granted = allocated(book.name_for(host.name));
    if (granted == nullptr) {
      outside.push_back(host);
    } else {
      RANKRUN_TRY(chosen.add({granted->name, starter_ == &kSsh ? host.user : "",
                              host.slots_given ? host.slots : granted->slots, false, 0, host.binding}));
    }
  }
  if (!outside.empty()) {
    return fail(format("{} {} not in this job's allocation", printable(plan::fold_names(outside)),
                       outside.size() == 1 ? "is" : "are"),
                format("The allocation has {}.", printable(plan::fold_names(allocation_.hosts))));
  }
  return chosen.hosts();
}

plan::InventoryHost Choice::describe(plan::Host host) const {
  plan::InventoryHost entry{std::move(host)};
  entry.capacity = entry.slots;
  entry.is_own =
      !starter_->starts_own_host && entry.user.empty() && is_same_host(entry.name, context_.host_name);
  if (scheduler_ == nullptr) return entry;

  entry.allocated_slots = allocated(entry.name)->slots;
  if (const auto count = allocation_.cpu_counts.find(entry.name); count != allocation_.cpu_counts.end())
    entry.scheduled_cpus = count->second;
  if (const auto cpus = allocation_.slot_cpus.find(entry.name); cpus != allocation_.slot_cpus.end())
    entry.slot_cpus = cpus->second;
  return entry;
}

Result<plan::Inventory> Choice::inventory() const {
  plan::Inventory inventory{.is_default = scheduler_ == nullptr && context_.listed.empty(),
                            .starter = std::string(starter_->name)};
  RANKRUN_ASSIGN(std::vector<plan::Host> hosts, chosen_hosts());
  for (plan::Host& host : hosts) inventory.hosts.push_back(describe(std::move(host)));
  if (inventory.is_default) inventory.hosts[0].capacity = os::within_cpu_quota(os::usable_cpus().size());
  // The platform has given each host an environment of its own.
  inventory.node_variables.follows_changes = starter_ == &kJoin;
  if (scheduler_ == nullptr) return inventory;

  inventory.scheduler = scheduler_->name;
  if (starter_->node_variables != nullptr) inventory.node_variables = starter_->node_variables();
  inventory.node_variables.cpu_count_names = allocation_.cpu_count_names;
  if (context_.listed.empty()) {
    inventory.rank_order = allocation_.rank_order;
    inventory.rank_count = allocation_.rank_count;
  }
  return inventory;
}

}  // namespace rankrun::starters
