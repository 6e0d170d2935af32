#include "starters/slurm_allocation.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <set>

#include "base/host_list.h"
#include "os/files.h"
#include "plan/slurm_variables.h"
#include "starters/slurm_distribution.h"
#include "starters/slurm_record.h"
#include "starters/support.h"

namespace rankrun::starters {
namespace {

// ---- From the job's variables ----

constexpr size_t kMaxListedTasks = 1'000'000;

uint64_t sum_of(const std::vector<uint32_t>& counts) {
  return std::accumulate(counts.begin(), counts.end(), uint64_t{0});
}

// The tasks of one component.
struct ComponentTasks {
  std::vector<std::string> nodes;
  std::vector<uint32_t> slots;  // of each node
  Distribution distribution;
  std::vector<std::string> listed_order;  // for Distribution::Kind::kArbitrary
};

// An item of Slurm's host file is a list of nodes, or a node and its number of tasks, as in "n1*4".
Result<> add_repeated_nodes(std::string_view item, std::vector<std::string>& names) {
  const size_t star = item.find('*');
  uint32_t repeats = 1;
  if (star != std::string_view::npos) {
    RANKRUN_ASSIGN(repeats, parse_slots(item.substr(star + 1)));
  }
  RANKRUN_ASSIGN(const auto nodes, expand_host_list(item.substr(0, star)));
  if (names.size() + nodes.size() * repeats > kMaxListedTasks)
    return fail(format("it lists more than {} tasks", kMaxListedTasks));
  for (uint32_t i = 0; i < repeats && !nodes.empty(); ++i)
    names.insert(names.end(), nodes.begin(), nodes.end());
  return {};
}

// The variables of one part of a heterogeneous job, or of a whole plain one.
class Component {
 public:
  Component(const LaunchContext& context, std::string suffix)
      : context_(context), suffix_(std::move(suffix)) {}

  Result<std::vector<std::string>> nodes() const {
    const std::string name =
        named(has("SLURM_JOB_NODELIST") || !has("SLURM_NODELIST") ? "SLURM_JOB_NODELIST" : "SLURM_NODELIST");
    const auto list = variable(context_, name);
    if (!list)
      return fail(format("{} is not set, so the job's nodes are unknown", name),
                  "Outside a job, use --starter ssh or --starter local.");
    auto names = expand_host_list(*list);
    if (!names) return fail(located(name, names.error()));
    if (names->empty()) return fail(name + " lists no node");
    if (const auto checked = allocation_of_slots(*names); !checked)
      return fail(located(name, checked.error()));
    RANKRUN_ASSIGN(const auto stated, number("SLURM_JOB_NUM_NODES"));
    if (stated && *stated != names->size() && !has_counts_of_step())
      return mismatch("SLURM_JOB_NUM_NODES", *stated, names->size());
    return names;
  }

  Result<std::vector<uint32_t>> slots(size_t node_count) const {
    const bool by_tasks =
        has("SLURM_TASKS_PER_NODE") && !(has_counts_of_step() && has("SLURM_JOB_CPUS_PER_NODE"));
    const std::string_view source = by_tasks ? "SLURM_TASKS_PER_NODE" : "SLURM_JOB_CPUS_PER_NODE";
    if (!has(source)) return std::vector<uint32_t>(node_count, 1);
    auto counts = parse_repeated_counts(*variable(context_, named(source)));
    if (!counts) return fail(located(named(source), counts.error()));
    if (counts->size() != node_count) return mismatch(source, counts->size(), node_count);
    RANKRUN_ASSIGN(const auto cpus_per_task, number("SLURM_CPUS_PER_TASK"));
    for (uint32_t& count : *counts)
      count = by_tasks ? count : std::max(count / cpus_per_task.value_or(1), 1U);
    return counts;
  }

  Result<ComponentTasks> tasks() const {
    ComponentTasks tasks;
    RANKRUN_ASSIGN(tasks.nodes, nodes());
    RANKRUN_ASSIGN(tasks.slots, slots(tasks.nodes.size()));
    if (!context_.follows_job_distribution || has_counts_of_step()) return tasks;

    const auto distribution = parse_distribution(text("SLURM_DISTRIBUTION"), text("SLURM_DIST_PLANESIZE"));
    if (!distribution) return fail(located(named("SLURM_DISTRIBUTION"), distribution.error()));
    tasks.distribution = *distribution;
    using enum Distribution::Kind;
    if (distribution->kind == kPacked || distribution->kind == kPlane) {
      RANKRUN_TRY(recount_slots(tasks));
    } else if (distribution->kind == kArbitrary) {
      RANKRUN_TRY(follow_listed_order(tasks));
    }
    return tasks;
  }

  std::map<std::string, uint32_t> cpu_counts(const std::vector<std::string>& names) const {
    return slurm_cpu_counts(names, text("SLURM_JOB_CPUS_PER_NODE"));
  }

  Result<std::optional<uint32_t>> number(std::string_view name) const {
    if (!has(name)) return std::nullopt;
    return parse_slots(*variable(context_, named(name))).map_error([&](const Error& error) {
      return located(named(name), error);
    });
  }

  // Whether the counts of tasks and nodes are those of a step that the caller runs in, and not the job's.
  // They stay the job's in salloc's shell and under --preserve-env. And a batch job that was submitted from a
  // step has that step's variables beside its own.
  bool has_counts_of_step() const {
    if (!variable(context_, "SLURM_STEP_NODELIST") ||
        variable(context_, "SLURM_STEP_ID") == plan::kSlurmInteractiveStep)
      return false;
    const auto of_step = variable(context_, "SLURM_STEP_TASKS_PER_NODE");
    return !of_step || of_step == variable(context_, "SLURM_TASKS_PER_NODE");
  }

 private:
  // SLURM_TASKS_PER_NODE may be spread evenly where srun would fill planes or whole nodes.
  Result<> recount_slots(ComponentTasks& tasks) const {
    auto room = parse_repeated_counts(text("SLURM_JOB_CPUS_PER_NODE"));
    if (!room || room->size() != tasks.nodes.size() || has("SLURM_NTASKS_PER_NODE")) return {};
    RANKRUN_ASSIGN(const auto cpus_per_task, number("SLURM_CPUS_PER_TASK"));
    for (uint32_t& count : *room) count = std::max(count / cpus_per_task.value_or(1), 1U);
    const uint64_t total = sum_of(tasks.slots);
    if (total > plan::kMaxRanks || total > sum_of(*room)) return {};
    if (tasks.distribution.kind == Distribution::Kind::kPlane) {
      tasks.slots = task_counts_in_planes(tasks.distribution.plane_size, *room, total);
    } else if (suffix_.empty() && has("SLURM_NTASKS")) {
      tasks.slots = packed_slots(*room, total);
    }
    return {};
  }

  // A node for each task: from the file that names them, or else the list with which the job was submitted.
  Result<std::vector<std::string>> listed_nodes() const {
    const auto path = variable(context_, "SLURM_HOSTFILE");
    if (!path) return expand_host_list(text("SLURM_ARBITRARY_NODELIST"));
    RANKRUN_ASSIGN(const std::string contents, os::read_file(*path, plan::kMaxHostFileSize));
    RANKRUN_ASSIGN(const auto lines, text_lines(contents));
    std::vector<std::string> names;
    for (const std::string_view line : lines) {
      for (const std::string_view item : split_host_list(trim(line.substr(0, line.find('#'))))) {
        RANKRUN_TRY(add_repeated_nodes(trim(item), names));
      }
    }
    return names;
  }

  Result<> follow_listed_order(ComponentTasks& tasks) const {
    const std::string source =
        variable(context_, "SLURM_HOSTFILE") ? "SLURM_HOSTFILE" : named("SLURM_ARBITRARY_NODELIST");
    auto listed = listed_nodes();
    if (!listed) return fail(located(source, listed.error()));
    std::map<std::string, uint32_t> counts;
    for (const std::string& node : tasks.nodes) counts[node] = 0;
    for (const std::string& node : *listed) {
      if (!counts.contains(node))
        return fail(format("{}: {} is not one of the job's nodes", source, in_quotes(node)));
      ++counts[node];
    }
    for (size_t i = 0; i < tasks.nodes.size(); ++i)
      tasks.slots[i] = std::max(tasks.slots[i], counts[tasks.nodes[i]]);
    tasks.listed_order = std::move(*listed);
    return {};
  }

  std::string text(std::string_view name) const { return variable(context_, named(name)).value_or(""); }
  std::string named(std::string_view name) const { return std::string(name) + suffix_; }
  bool has(std::string_view name) const { return variable(context_, named(name)).has_value(); }
  tl::unexpected<Error> mismatch(std::string_view name, size_t stated, size_t listed) const {
    return fail(format("{} describes {}, but {} lists {}", named(name), counted(stated, "node"),
                       named("SLURM_JOB_NODELIST"), listed));
  }

  const LaunchContext& context_;
  std::string suffix_;
};

Result<std::vector<Component>> components_of(const LaunchContext& context) {
  constexpr uint32_t kMaxComponents = 128;  // Slurm's own limit
  const Component whole(context, "");
  RANKRUN_ASSIGN(const auto count, whole.number("SLURM_HET_SIZE"));
  if (!count || !variable(context, "SLURM_JOB_NODELIST_HET_GROUP_0")) return std::vector{whole};
  if (*count > kMaxComponents)
    return fail(format("SLURM_HET_SIZE: a job has at most {} components", kMaxComponents));
  std::vector<Component> components;
  components.reserve(*count);
  for (uint32_t i = 0; i < *count; ++i) components.emplace_back(context, format("_HET_GROUP_{}", i));
  return components;
}

// Leaves the order empty where it is the plain one, node after node.
void add_rank_order(const std::vector<ComponentTasks>& components, Allocation& allocation) {
  const auto is_in_blocks = [](const ComponentTasks& tasks) {
    return tasks.distribution.kind == Distribution::Kind::kBlock;
  };
  if (std::ranges::all_of(components, is_in_blocks)) return;
  std::vector<std::string>& order = allocation.rank_order;
  for (const ComponentTasks& tasks : components) {
    order.insert(order.end(), tasks.listed_order.begin(), tasks.listed_order.end());
    if (!tasks.listed_order.empty()) continue;
    for (const uint32_t node : node_of_each_task(tasks.distribution, tasks.slots))
      order.push_back(tasks.nodes[node]);
  }
}

// ---- From the controller's record ----

// A job that was made with --no-kill outlives a node's failure, and its variables go on naming the node.
void drop_lost_nodes(const std::vector<SlurmRecord>& components, Allocation& allocation) {
  std::set<std::string> held;
  for (const SlurmRecord& record : components) {
    const auto nodes = expand_host_list(record.get("NodeList").value_or(""));
    if (!nodes || record.get("JobState") != "RUNNING") return;
    held.insert(nodes->begin(), nodes->end());
  }
  std::vector<plan::Host> kept;
  std::vector<plan::Host> lost;
  uint32_t slots = 0;
  for (const plan::Host& host : allocation.hosts) {
    const bool is_held = held.contains(host.name);
    (is_held ? kept : lost).push_back(host);
    if (is_held) slots += host.slots;
  }
  if (lost.empty() || kept.empty()) return;

  allocation.hosts = std::move(kept);
  std::erase_if(allocation.rank_order, [&](const std::string& name) { return !held.contains(name); });
  if (allocation.rank_count > slots) allocation.rank_count = slots;
  allocation.warnings.push_back(format("warning: Slurm's job no longer has {}; it has {} left, on {}",
                                       printable(plan::fold_names(lost)), counted(slots, "slot"),
                                       printable(plan::fold_names(allocation.hosts))));
}

// A step that names no GPUs inherits the job's request. With one task on each node, that gives it all the
// job's GPUs only if they were asked for by node, and --exclusive has added none. It cannot name a count
// either, since nodes may differ. But before 23.11, a count of 0 stops the inheritance, and a step that
// mentions GPUs in another way then gets all that there are.
std::vector<std::string> options_for_all_gpus(const SlurmRecord& record) {
  const auto has_gpus = [](const SlurmRecord::NodeGroup& group) { return group.gpus > 0; };
  if (record.node_groups.empty() || !std::ranges::all_of(record.node_groups, has_gpus)) return {};

  std::string resources = "--gres=gpu:0";
  uint32_t asked_gpus = 0;
  const std::string by_node = record.get("TresPerNode").value_or("");
  for (std::string_view item : split(by_node, ',')) {
    if (item.starts_with("gres:") || item.starts_with("gres/")) item.remove_prefix(sizeof("gres:") - 1);
    if (item == "gpu" || item.starts_with("gpu:")) {
      asked_gpus += parse_integer<uint16_t>(item.substr(item.rfind(':') + 1)).value_or(1);
    } else if (!item.empty()) {
      resources += format(",{}", item);  // which the step would no longer inherit
    }
  }
  const auto has_no_more = [&](const SlurmRecord::NodeGroup& group) { return group.gpus <= asked_gpus; };
  if (std::ranges::all_of(record.node_groups, has_no_more)) return {};
  return {resources, "--cpus-per-gpu=1"};
}

bool holds_only_what_it_asked_by_node(const SlurmRecord& record) {
  const auto names_resources = [&](const char* field) {
    return record.get(field).value_or("").find("gres") != std::string::npos;
  };
  return std::ranges::none_of(std::array{"TresPerJob", "TresPerSocket", "TresPerTask"}, names_resources) &&
         !record.get("NtasksPerTRES") && options_for_all_gpus(record).empty();
}

}  // namespace

Result<Allocation> read_slurm_allocation(const LaunchContext& context) {
  // SLURM_CPUS_ON_NODE may be a step's, or another node's, so it is the last resort.
  Allocation allocation{.cpu_count_names = {"SLURM_CPUS_ON_NODE"}};
  plan::HostTable table;
  uint64_t total = 0;
  std::vector<ComponentTasks> all_tasks;
  RANKRUN_ASSIGN(const auto components, components_of(context));
  for (const Component& component : components) {
    RANKRUN_ASSIGN(ComponentTasks tasks, component.tasks());
    for (size_t i = 0; i < tasks.nodes.size(); ++i) {
      RANKRUN_TRY(table.add({.name = tasks.nodes[i], .slots = tasks.slots[i]}));
    }
    total += sum_of(tasks.slots);
    allocation.cpu_counts.merge(component.cpu_counts(tasks.nodes));
    all_tasks.push_back(std::move(tasks));
  }
  allocation.hosts = table.hosts();
  if (total <= plan::kMaxRanks) add_rank_order(all_tasks, allocation);
  if (components.size() == 1 && !components[0].has_counts_of_step()) {
    RANKRUN_ASSIGN(allocation.rank_count, components[0].number("SLURM_NTASKS"));
    if (allocation.rank_count > total) {
      return fail(format("SLURM_NTASKS is {}, but SLURM_TASKS_PER_NODE adds up to {}", *allocation.rank_count,
                         total));
    }
  }
  return allocation;
}

void consult_slurm(const LaunchContext& context, Allocation& allocation) {
  if (!context.starts_through_scheduler) return;
  const auto components = ask_for_slurm_job(context);
  if (!components) return;
  drop_lost_nodes(*components, allocation);
  allocation.has_resources_by_node = std::ranges::all_of(*components, holds_only_what_it_asked_by_node);
  for (const SlurmRecord& record : *components)
    allocation.gpu_options.push_back(options_for_all_gpus(record));
}

Result<std::vector<std::vector<std::string>>> slurm_nodes_by_component(const LaunchContext& context) {
  RANKRUN_ASSIGN(const auto components, components_of(context));
  std::vector<std::vector<std::string>> nodes;
  for (const Component& component : components) {
    RANKRUN_ASSIGN(nodes.emplace_back(), component.nodes());
  }
  return nodes;
}

}  // namespace rankrun::starters
