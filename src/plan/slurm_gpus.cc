#include "plan/slurm_gpus.h"

#include <algorithm>

#include "base/host_list.h"
#include "base/text.h"

namespace rankrun::plan {
namespace {

// ---- Reading the rule ----

constexpr uint32_t kMaxListedGpus = 64;  // the bits of a mask

// What ends the names of the variables of the component that has the host. Empty in a plain job.
std::string component_suffix(const Environment& caller, const std::string& host_name) {
  for (uint32_t group = 0;; ++group) {
    std::string suffix = format("_HET_GROUP_{}", group);
    const auto list = caller.get("SLURM_JOB_NODELIST" + suffix);
    if (!list) return {};
    const auto nodes = expand_host_list(*list);
    if (nodes && std::ranges::find(*nodes, host_name) != nodes->end()) return suffix;
  }
}

// Decimal, or hexadecimal after "0x".
std::optional<uint64_t> parse_device_number(std::string_view text) {
  if (!text.starts_with("0x")) return parse_integer<uint64_t>(text);
  uint64_t value = 0;
  const char* begin = std::to_address(text.begin());
  const auto [end, error] = std::from_chars(begin + 2, begin + text.size(), value, 16);
  if (error != std::errc{} || end != begin + text.size()) return std::nullopt;
  return value;
}

// "0*2,1" as a map, or "0x1*2,0x2" as masks.
Result<TaskGpuRule> rule_of_device_list(std::string_view list, bool are_masks) {
  TaskGpuRule rule{.kind = TaskGpuRule::Kind::kListed};
  for (const std::string_view item : split(list, ',')) {
    const size_t star = item.find('*');
    const auto value = parse_device_number(item.substr(0, star));
    const auto tasks = star == std::string_view::npos ? 1U : parse_integer<uint32_t>(item.substr(star + 1));
    if (!value || !tasks || (!are_masks && *value >= kMaxListedGpus))
      return fail(format("{} is not {}", in_quotes(item), are_masks ? "a mask of GPUs" : "a GPU's number"));
    const uint64_t mask = are_masks ? *value : uint64_t{1} << *value;
    TaskGpuRule::Entry& entry = rule.listed.emplace_back();
    entry.tasks = std::max(*tasks, 1U);
    for (uint32_t device = 0; device < kMaxListedGpus; ++device) {
      if ((mask >> device & 1) != 0) entry.devices.add(device);
    }
  }
  return rule;
}

// The count may follow a GPU's type, as in "a100:2".
Result<uint32_t> count_at_end(std::string_view text) {
  const std::string_view digits = text.substr(text.find_last_of(":=") + 1);
  const auto count = parse_integer<uint16_t>(digits);
  if (!count) return fail(format("{} is not a count", in_quotes(digits)));
  return *count;
}

Result<std::optional<TaskGpuRule>> rule_with_count(TaskGpuRule::Kind kind, std::string_view text) {
  RANKRUN_ASSIGN(const uint32_t count, count_at_end(text));
  if (count == 0) return std::nullopt;
  return TaskGpuRule{kind, count};
}

// What --gpu-bind takes.
Result<std::optional<TaskGpuRule>> rule_of_binding(std::string_view binding) {
  constexpr std::string_view kVerbose = "verbose,";
  if (binding.starts_with(kVerbose)) binding.remove_prefix(kVerbose.size());
  const std::string_view kind = binding.substr(0, binding.find(':'));
  const std::string_view value = binding.substr(std::min(kind.size() + 1, binding.size()));
  if (kind == "none" || kind == "verbose") return std::nullopt;
  if (kind == "closest") return TaskGpuRule{TaskGpuRule::Kind::kClosest};
  if (kind == "per_task") return rule_with_count(TaskGpuRule::Kind::kPerTask, value);
  if (kind == "single") return rule_with_count(TaskGpuRule::Kind::kSingle, value);
  if (kind == "map" || kind == "map_gpu") return rule_of_device_list(value, false);
  if (kind == "mask" || kind == "mask_gpu") return rule_of_device_list(value, true);
  return fail(format("{} is not a way of binding GPUs", in_quotes(kind)));
}

// Of a list of resources, such as "cpu=2,gres/gpu:a100=1", the items for GPUs, each without the name.
std::vector<std::string_view> items_for_gpus(std::string_view list, char separator) {
  std::vector<std::string_view> items;
  for (const std::string_view item : split(list, separator)) {
    for (const std::string_view name : {"gres/gpu:", "gres/gpu=", "gres:gpu:", "gpu:"}) {
      if (item.starts_with(name)) items.push_back(item.substr(name.size()));
    }
  }
  return items;
}

// Each item is a count, for one type of GPU.
Result<std::optional<TaskGpuRule>> rule_of_counts(const std::vector<std::string_view>& items) {
  uint32_t total = 0;
  for (const std::string_view item : items) {
    RANKRUN_ASSIGN(const uint32_t count, count_at_end(item));
    total = std::min<uint32_t>(total + count, UINT16_MAX);
  }
  if (total == 0) return std::nullopt;
  return TaskGpuRule{TaskGpuRule::Kind::kPerTask, total};
}

// Whether a variable has anything to say about GPUs. Those for all kinds of resources may not.
bool concerns_gpus(std::string_view name, std::string_view value) {
  if (name == "SLURM_TRES_BIND") return !items_for_gpus(value, '+').empty();
  if (name == "SLURM_TRES_PER_TASK") return !items_for_gpus(value, ',').empty();
  return !value.empty();
}

Result<std::optional<TaskGpuRule>> rule_of_variable(std::string_view name, std::string_view value) {
  if (name == "SLURM_GPU_BIND") return rule_of_binding(value);
  if (name == "SLURM_TRES_BIND") return rule_of_binding(items_for_gpus(value, '+').front());
  if (name == "SLURM_GPUS_PER_TASK") return rule_of_counts(split(value, ','));
  if (name == "SLURM_TRES_PER_TASK") return rule_of_counts(items_for_gpus(value, ','));
  return rule_with_count(TaskGpuRule::Kind::kSingle, value);
}

// ---- Applying it ----

// Hands out GPUs, each to `tasks_per_gpu` tasks, and the nearest first.
class GpuDealer {
 public:
  GpuDealer(const GpuList& gpus, uint32_t tasks_per_gpu)
      : gpus_(gpus), tasks_per_gpu_(tasks_per_gpu), users_(gpus.devices.size()) {}

  // The job must have `count` GPUs. When too few are free, all become free again.
  std::vector<std::string> take(size_t count, const IdSet& cpus) {
    const auto is_free = [this](uint32_t users) { return users < tasks_per_gpu_; };
    const size_t free = std::ranges::count_if(users_, is_free);
    if (free < count) std::ranges::fill(users_, 0);

    IdSet chosen;
    for (const bool must_be_near : {true, false}) {
      for (uint32_t i = 0; i < users_.size() && chosen.size() < count; ++i) {
        if (is_free(users_[i]) && (!must_be_near || gpus_.devices[i].cpus.overlaps(cpus))) chosen.add(i);
      }
    }
    std::vector<std::string> names;
    for (const uint32_t i : chosen.ids()) {
      ++users_[i];
      names.push_back(gpus_.devices[i].name);
    }
    return names;
  }

 private:
  const GpuList& gpus_;
  uint32_t tasks_per_gpu_;
  std::vector<uint32_t> users_;  // by position in the list
};

const IdSet& listed_for_slot(const std::vector<TaskGpuRule::Entry>& listed, uint64_t slot) {
  uint64_t round = 0;
  for (const TaskGpuRule::Entry& entry : listed) round += entry.tasks;
  slot %= round;
  auto entry = listed.begin();
  for (; slot >= entry->tasks; ++entry) slot -= entry->tasks;
  return entry->devices;
}

// A device that is named by a UUID has its position for a number. As in Slurm, a task that is given none of
// the job's GPUs gets the first.
std::vector<std::string> gpus_with_numbers(const GpuList& gpus, const IdSet& numbers) {
  std::vector<std::string> names;
  for (uint32_t position = 0; position < gpus.devices.size(); ++position) {
    const std::string& name = gpus.devices[position].name;
    if (numbers.contains(parse_integer<uint32_t>(name).value_or(position))) names.push_back(name);
  }
  if (names.empty()) names.push_back(gpus.devices.front().name);
  return names;
}

// All of them, if none is known to be near.
std::vector<std::string> gpus_near(const GpuList& gpus, const IdSet& cpus) {
  std::vector<std::string> all;
  std::vector<std::string> near;
  for (const GpuList::Device& device : gpus.devices) {
    all.push_back(device.name);
    if (device.cpus.overlaps(cpus)) near.push_back(device.name);
  }
  return near.empty() ? all : near;
}

}  // namespace

Result<std::optional<TaskGpuRule>> task_gpu_rule(const Environment& caller, const std::string& host_name) {
  const std::string suffix = component_suffix(caller, host_name);
  // A way of binding beats the one that a count implies.
  for (const std::string_view name : {"SLURM_GPU_BIND", "SLURM_TRES_BIND", "SLURM_GPUS_PER_TASK",
                                      "SLURM_TRES_PER_TASK", "SLURM_NTASKS_PER_GPU"}) {
    std::string full_name = std::string(name) + suffix;
    if (!caller.has(full_name)) full_name = name;
    const std::string value = lowercase(trim(caller.get(full_name).value_or("")));
    if (!concerns_gpus(name, value)) continue;

    auto rule = rule_of_variable(name, value);
    if (!rule) return fail(located(full_name, rule.error()));
    if (*rule) (*rule)->source = format("{}={}", full_name, printable(value));
    return rule;
  }
  return std::nullopt;
}

Result<std::vector<std::vector<std::string>>> gpus_by_slot(const TaskGpuRule& rule, const GpuList& gpus,
                                                           const std::vector<IdSet>& task_cpus,
                                                           bool may_share) {
  using enum TaskGpuRule::Kind;
  const size_t needed = size_t{rule.count} * (may_share ? 1 : task_cpus.size());
  if (rule.kind == kPerTask && needed > gpus.devices.size()) {
    return fail(format("{} with {} each ({}) cannot be placed: the job has {} there",
                       counted(task_cpus.size(), "rank"), counted(rule.count, "GPU"), rule.source,
                       counted(gpus.devices.size(), "GPU")),
                "Run fewer ranks on a host, or let them share with --oversubscribe.\n"
                "With SLURM_GPU_BIND=none, every rank sees all the job's GPUs.");
  }
  GpuDealer dealer(gpus, rule.kind == kSingle ? rule.count : 1);
  std::vector<std::vector<std::string>> names(task_cpus.size());
  for (size_t slot = 0; slot < names.size(); ++slot) {
    switch (rule.kind) {
      case kPerTask:
        names[slot] = dealer.take(rule.count, task_cpus[slot]);
        break;
      case kSingle:
        names[slot] = dealer.take(1, task_cpus[slot]);
        break;
      case kListed:
        names[slot] = gpus_with_numbers(gpus, listed_for_slot(rule.listed, slot));
        break;
      case kClosest:
        names[slot] = gpus_near(gpus, task_cpus[slot]);
        break;
    }
  }
  return names;
}

}  // namespace rankrun::plan
