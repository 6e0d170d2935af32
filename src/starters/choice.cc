#include "starters/choice.h"

#include <algorithm>
#include <array>

#include "os/host.h"
#include "os/network.h"
#include "starters/support.h"

namespace rankrun::starters {
namespace {

constexpr std::array kStarters{&kFlux, &kSlurm, &kLsf, &kPbs, &kGridEngine, &kSsh, &kLocal};

// Gives all the names of this machine one spelling, so that they count as one host. No name is looked up.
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

}  // namespace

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
  RANKRUN_TRY(choice.choose_hosts());
  return choice;
}

Result<> Choice::choose_starter(const std::string& wanted, std::vector<std::string>& notes) {
  std::vector<Fitness> fitness;
  const Starter* best = &kLocal;
  for (const Starter* starter : kStarters) {
    if (fitness.emplace_back(starter->assess(context_)).applies && starter->priority > best->priority)
      best = starter;
    if (starter->name == wanted) starter_ = starter;
  }
  if (wanted.empty()) starter_ = best;
  if (starter_ == nullptr)
    return fail(format("--starter needs one of {}, not {}", join(starter_names(), ", "), in_quotes(wanted)));

  for (size_t i = 0; i < kStarters.size(); ++i) {
    const Starter* starter = kStarters[i];
    const std::string outcome = starter == starter_   ? (wanted.empty() ? "chosen" : "chosen by --starter")
                                : !fitness[i].applies ? "passed over"
                                : wanted.empty()      ? format("passed over for {}", starter_->name)
                                                      : "passed over for --starter " + wanted;
    notes.push_back(format("starter {} (priority {}): {}; {}", starter->name, starter->priority, outcome,
                           fitness[i].reason));
    if (starter == starter_ && starter->read_allocation != nullptr && !fitness[i].applies) {
      return fail(format("--starter {} works only inside such a job, and {}", wanted, fitness[i].reason));
    }
  }
  // ssh inside an allocation still keeps to the allocation.
  const Starter* owner = starter_ == &kSsh ? best : starter_;
  if (owner->read_allocation != nullptr) scheduler_ = owner;
  return {};
}

const plan::Host* Choice::allocated(const std::string& name) const {
  if (const auto exact = allocated_positions_.find(name); exact != allocated_positions_.end())
    return &allocation_.hosts[exact->second];
  const auto found = std::ranges::find_if(
      allocation_.hosts, [&](const plan::Host& host) { return is_same_host(host.name, name); });
  return found == allocation_.hosts.end() ? nullptr : &*found;
}

Result<> Choice::choose_hosts() {
  if (scheduler_ == nullptr) {
    hosts_ = context_.listed.empty() ? std::vector<plan::Host>{{context_.host_name}} : context_.listed;
    return {};
  }
  RANKRUN_ASSIGN(allocation_, scheduler_->read_allocation(context_));
  for (size_t i = 0; i < allocation_.hosts.size(); ++i) allocated_positions_[allocation_.hosts[i].name] = i;
  plan::HostTable chosen;
  std::vector<plan::Host> outside;
  for (const plan::Host& host : context_.listed) {
    const plan::Host* granted = allocated(host.name);
    if (granted == nullptr) {
      outside.push_back(host);
    } else {
      RANKRUN_TRY(chosen.add({granted->name, starter_ == &kSsh ? host.user : "",
                              host.slots_given ? host.slots : granted->slots}));
    }
  }
  if (!outside.empty()) {
    return fail(format("{} {} not in this job's allocation", printable(plan::fold_names(outside)),
                       outside.size() == 1 ? "is" : "are"),
                format("The allocation has {}.", printable(plan::fold_names(allocation_.hosts))));
  }
  hosts_ = context_.listed.empty() ? allocation_.hosts : chosen.hosts();
  return {};
}

Result<plan::Placement> Choice::place(plan::RankRequest request, bool oversubscribe) const {
  if (context_.listed.empty() && !request.per_host) {
    if (!request.total) request.total = allocation_.rank_count;
    if (request.order.empty()) request.order = allocation_.rank_order;
  }
  RANKRUN_ASSIGN(plan::Placement placement, plan::place(hosts_, request));
  if (scheduler_ == nullptr || oversubscribe) return placement;

  const std::vector<IdSet> ranks = placement.layout.ranks_by_node();
  size_t slots = 0;
  for (const plan::Host& host : hosts_) slots += allocated(host.name)->slots;
  for (size_t node = 0; node < ranks.size(); ++node) {
    const plan::Host& granted = *allocated(placement.hosts[node].name);
    if (ranks[node].size() <= granted.slots) continue;
    return fail(
        placement.layout.size() > slots
            ? format("{} were asked for, and the allocation has {} on {}",
                     counted(placement.layout.size(), "rank"), counted(slots, "slot"),
                     printable(plan::fold_names(hosts_)))
            : format("{} would run on {}, where the allocation has {}", counted(ranks[node].size(), "rank"),
                     granted.name, counted(granted.slots, "slot")),
        "Ask the scheduler for more, or add --oversubscribe.");
  }
  return placement;
}

uint32_t Choice::slot_count() const {
  if (scheduler_ == nullptr && context_.listed.empty())
    return static_cast<uint32_t>(os::usable_cpus().size());
  uint64_t slots = 0;
  for (const plan::Host& host : hosts_) slots += host.slots;
  return static_cast<uint32_t>(std::min<uint64_t>(slots, plan::kMaxRanks));
}

bool Choice::is_own(const plan::Host& host) const {
  return !starter_->starts_own_host && host.user.empty() && is_same_host(host.name, context_.host_name);
}

std::vector<IdSet> Choice::slot_cpus(const plan::Host& host) const {
  const auto found = allocation_.slot_cpus.find(host.name);
  return found == allocation_.slot_cpus.end() ? std::vector<IdSet>() : found->second;
}

}  // namespace rankrun::starters
