#include "cli/mpiexec_binding.h"

#include <algorithm>
#include <array>

#include "cli/actions.h"
#include "cli/intel_pinning.h"
#include "cli/mpiexec_actions.h"
#include "cli/values.h"

namespace rankrun::cli::mpiexec {
namespace {

using Text = std::string_view;
using plan::Level;

constexpr auto kHydraLevels = std::to_array<NamedLevel>({{"hwthread", Level::kThread},
                                                         {"core", Level::kCore},
                                                         {"l1cache", Level::kL1},
                                                         {"l2cache", Level::kL2},
                                                         {"l3cache", Level::kL3},
                                                         {"numa", Level::kNuma},
                                                         {"numanode", Level::kNuma},
                                                         {"die", Level::kDie},
                                                         {"socket", Level::kSocket},
                                                         {"package", Level::kSocket},
                                                         {"machine", Level::kMachine}});
constexpr auto kDeviceKinds = std::to_array<Text>({"gpu*", "ib*", "hfi*", "hsn*", "eth*", "en*"});

// What follows the first colon.
Text after_colon(Text text) {
  const size_t colon = text.find(':');
  return colon == Text::npos ? Text() : text.substr(colon + 1);
}

tl::unexpected<Error> list_too_long() { return fail(format("names more than {} ranks", kMaxListedRanks)); }

// "core", "socket:2", "ib0", "gpu:2" or "pci:3b:00.0".
Result<plan::UnitGroup> unit_group_value(Text text) {
  std::string name = lowercase(text.substr(0, text.find(':')));
  const Text rest = after_colon(text);
  if (name == "pci") {
    const bool has_domain = std::ranges::count(rest, ':') > 1;
    return plan::UnitGroup{.device = format("pci:{}{}", has_domain ? "" : "0000:", lowercase(rest))};
  }
  plan::UnitGroup group;
  if (!rest.empty()) {
    RANKRUN_ASSIGN(group.count, count_value(rest));
  }
  if (name.starts_with("gpu-subdev") || matches("l4*cache", name) || matches("l5*cache", name))
    return unsupported(name);
  if (matches_any(kDeviceKinds, name)) {
    group.device = std::move(name);
    return group;
  }
  // A level's data, instruction and unified caches serve the same CPUs.
  const bool names_cache_type =
      name.size() == 8 && matches("l*cache", name) && Text("diu").find(name[2]) != Text::npos;
  if (names_cache_type) name.erase(2, 1);
  RANKRUN_ASSIGN(group.level, level_value(name, kHydraLevels));
  return group;
}

// "0+2,1-3x2": the first rank of each host gets CPUs 0 and 2, and the next two get 1 to 3.
Result<std::vector<IdSet>> user_list_value(Text list) {
  std::vector<IdSet> listed;
  for (const Text entry : split(list, ',')) {
    const size_t times = entry.find('x');
    uint32_t repeats = 1;
    if (times != Text::npos) {
      RANKRUN_ASSIGN(repeats, count_value(entry.substr(times + 1)));
    }
    std::string numbers(entry.substr(0, times));
    std::ranges::replace(numbers, '+', ',');
    RANKRUN_ASSIGN(const IdSet cpus, id_list_value(numbers));
    if (listed.size() + repeats * cpus.ranges().size() > kMaxListedRanks) return list_too_long();
    listed.insert(listed.end(), repeats, cpus);
  }
  return listed;
}

// PALS's "list:0-3,8:4-7" and "mask:0xf,0xf0".
Result<std::vector<IdSet>> pals_list_value(Text text) {
  if (text.starts_with("mask:")) return mask_list_value(after_colon(text));
  std::vector<IdSet> listed;
  for (const Text entry : split(after_colon(text), ':')) {
    if (listed.size() == kMaxListedRanks) return list_too_long();
    RANKRUN_ASSIGN(listed.emplace_back(), id_list_value(entry));
  }
  return listed;
}

bool is_pals_list(Text text) { return text.starts_with("list:") || text.starts_with("mask:"); }

// Obeys the "verbose," that PALS's bindings may begin with, and gives what follows it.
Text take_verbose(Parsing& parsing, Text text) {
  constexpr Text kVerbose = "verbose,";
  if (text != "verbose" && !text.starts_with(kVerbose)) return text;
  parsing.request.binding.report = true;
  return text.substr(std::min(kVerbose.size(), text.size()));
}

bool is_cpu_level(Level level) { return level == Level::kCore || level == Level::kThread; }

// One that binds nothing stands for "none".
Result<plan::MpiexecBinding> hydra_binding_value(Text value) {
  plan::MpiexecBinding rule;
  if (value == "rr") {
    rule.depth = 1;
  } else if (value.starts_with("user:")) {
    RANKRUN_ASSIGN(rule.listed, user_list_value(after_colon(value)));
  } else if (lowercase(value) != "none") {
    RANKRUN_ASSIGN(rule.groups.emplace().bind, unit_group_value(value));
  }
  return rule;
}

Result<> settle_hydra_binding(const plan::MpiexecBinding& asked, const HydraBindingGuides& guides,
                              plan::BindingRequest& binding) {
  plan::MpiexecBinding& rule = binding.mpiexec;
  rule.groups = asked.groups;
  rule.depth = asked.depth;
  rule.listed = asked.listed;
  rule.is_hydras_list = true;
  if (!rule.groups) return {};
  if (!guides.unreadable_map_by.empty())
    return fail("-map-by needs a unit, as in socket or core:2, not " + in_quotes(guides.unreadable_map_by));
  plan::UnitGroup& bind = rule.groups->bind;
  if (is_cpu_level(bind.level)) {
    bind.count = std::max(bind.count, binding.cpus_per_rank);
    binding.cpus_per_rank = bind.count;  // by which a pool counts the rank's slots
  }
  rule.groups->map = guides.map_by.value_or(bind);
  if (rule.groups->map.device.substr(0, 2) != bind.device.substr(0, 2))
    return fail("-bind-to and -map-by must name the same kind of device, if either names one");
  binding.needs_all_levels = true;
  if (guides.memory != plan::MemoryBinding::kNone) binding.memory = guides.memory;
  return {};
}

void settle_pals_binding(const MpiexecSettings& settings, plan::BindingRequest& binding) {
  using enum PalsCpuBind::Kind;
  const PalsCpuBind asked = settings.cpu_bind.value_or(PalsCpuBind());
  const uint32_t depth = settings.depth.value_or(1);
  if (asked.kind == kListed) binding.mpiexec.listed = asked.listed;
  if (asked.kind == kDepth) binding.mpiexec.depth = depth;
  if (asked.kind == kUnits) {
    const plan::UnitGroup group{.level = asked.level, .count = asked.level == Level::kCore ? depth : 1};
    binding.mpiexec.groups = {group, group};
  }
  binding.cpus_per_rank = std::max(binding.cpus_per_rank, settings.depth.value_or(0));
}

}  // namespace

Result<std::vector<IdSet>> mask_list_value(Text text) {
  constexpr Text kDigits = "0123456789abcdef";
  std::vector<IdSet> listed;
  for (const Text entry : split(text, ',')) {
    std::string digits = lowercase(trim(entry));
    if (digits.starts_with("0x")) digits.erase(0, 2);
    if (digits.find_first_not_of(kDigits) != Text::npos || digits.find_first_not_of('0') == Text::npos)
      return fail("needs hexadecimal masks that are not 0, as in 0x3,0xc, not " + in_quotes(entry));
    if (listed.size() == kMaxListedRanks) return list_too_long();
    IdSet& ids = listed.emplace_back();
    for (uint32_t bit = 0; bit < digits.size() * 4; ++bit) {
      const size_t digit = kDigits.find(digits[digits.size() - 1 - bit / 4]);
      if ((digit >> (bit % 4) & 1) != 0) ids.add(bit);
    }
  }
  return listed;
}

Result<> bind_to(Parsing& parsing, Text value) {
  if (value.find('=') != Text::npos) return set_intel_binding(parsing, value);
  RANKRUN_ASSIGN(parsing.mpiexec.bind_to, hydra_binding_value(value));
  return {};
}

Result<plan::BindingOfHosts> read_host_binding(const HydraBindingGuides& guides, Text value) {
  RANKRUN_ASSIGN(const plan::MpiexecBinding asked, hydra_binding_value(value));
  plan::BindingRequest binding;
  RANKRUN_TRY(settle_hydra_binding(asked, guides, binding));
  return plan::BindingOfHosts{.rule = std::move(binding.mpiexec), .memory = binding.memory};
}

// The launchers read this only when they bind, so a value that is wrong need not stop the job.
Result<> map_by(Parsing& parsing, Text value) {
  HydraBindingGuides& guides = parsing.mpiexec.guides;
  guides.map_by.reset();
  guides.unreadable_map_by.clear();
  if (lowercase(value) == "none") return {};
  const Result<plan::UnitGroup> group = unit_group_value(value);
  if (group) {
    guides.map_by = *group;
  } else {
    guides.unreadable_map_by = value;
  }
  return {};
}

// Hydra reads no further than the colon, and uses the nodes near the rank's CPUs.
Result<> bind_memory_by_policy(Parsing& parsing, Text value) {
  using enum plan::MemoryBinding;
  if (value == "firsttouch" || value == "none") {
    parsing.mpiexec.guides.memory = kNone;  // first touch is what Linux does anyway
  } else if (value.starts_with("bind:") || value.starts_with("interleave:")) {
    parsing.mpiexec.guides.memory = value.starts_with("bind:") ? kLocal : kInterleave;
  } else {
    return unsupported(value);
  }
  return {};
}

Result<> set_gpus_per_process(Parsing& parsing, Text value) {
  if (value == "AUTO") return {};
  if (value == "0") {
    for (const char* name : {"CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"})
      parsing.request.every_program.edits.push_back({name, "-1"});
    return {};
  }
  parsing.mpiexec.divides_gpus = true;
  return action::set_gpus_per_rank(parsing, value);
}

Result<> set_depth(Parsing& parsing, Text value) {
  MpiexecSettings& settings = parsing.mpiexec;
  settings.launcher = Launcher::kPals;
  RANKRUN_ASSIGN(const uint32_t depth, count_value(value));
  const bool is_first_program = parsing.request.programs.empty();
  if (!is_first_program && depth != settings.depth.value_or(1))
    return unsupported("another value for each program");
  settings.depth = depth;
  return {};
}

Result<> bind_cpus(Parsing& parsing, Text value) {
  static constexpr auto kKeywords = std::to_array<NamedLevel>({{"none", Level::kNone},
                                                               {"depth", Level::kThread},
                                                               {"thread", Level::kThread},
                                                               {"core", Level::kCore},
                                                               {"numa", Level::kNuma},
                                                               {"socket", Level::kSocket}});
  using enum PalsCpuBind::Kind;
  if (parse_integer<uint32_t>(value)) {
    parsing.mpiexec.launcher = Launcher::kIntelMpi;
    return set_intel_binding(parsing, format("domain={}", value));
  }
  if (parsing.mpiexec.launcher != Launcher::kIntelMpi) parsing.mpiexec.launcher = Launcher::kPals;
  const Text text = take_verbose(parsing, value);
  if (text.empty() && !value.empty()) return {};
  PalsCpuBind asked{.kind = kListed};
  if (is_pals_list(text)) {
    RANKRUN_ASSIGN(asked.listed, pals_list_value(text));
  } else {
    RANKRUN_ASSIGN(asked.level, level_value(text, kKeywords));
    asked.kind = asked.level == Level::kNone ? kNone : asked.level == Level::kThread ? kDepth : kUnits;
  }
  parsing.mpiexec.cpu_bind = std::move(asked);
  return {};
}

Result<> bind_memory(Parsing& parsing, Text value) {
  parsing.mpiexec.launcher = Launcher::kPals;
  plan::BindingRequest& binding = parsing.request.binding;
  const Text text = take_verbose(parsing, value);
  binding.mpiexec.memory_nodes.clear();
  if (is_pals_list(text)) {
    binding.memory = plan::MemoryBinding::kLocal;
    return store(binding.mpiexec.memory_nodes, pals_list_value(text));
  }
  // Two of these are PALS's. The others keep rankrun's own option of this name working.
  RANKRUN_ASSIGN(const size_t choice, choice_value(text, plan::kMemoryBindingNames));
  binding.memory = static_cast<plan::MemoryBinding>(choice);
  return {};
}

Result<> bind_gpus(Parsing& parsing, Text value) {
  parsing.mpiexec.launcher = Launcher::kPals;
  std::vector<std::string>& gpus = parsing.request.binding.mpiexec.gpus;
  const Text text = take_verbose(parsing, value);
  gpus.clear();
  if (text == "none") return {};
  if (!text.starts_with("list:")) return unsupported(text);
  for (const Text entry : split(after_colon(text), ':')) {
    if (entry.empty() || entry.find_first_not_of("0123456789.,") != Text::npos)
      return fail("needs devices or tiles, as in list:0,1:2.0, not " + in_quotes(entry));
    if (gpus.size() == kMaxListedRanks) return list_too_long();
    gpus.emplace_back(entry);
  }
  return {};
}

Result<> settle_binding(Parsing& parsing) {
  const MpiexecSettings& settings = parsing.mpiexec;
  plan::BindingRequest& binding = parsing.request.binding;
  if (binding.level != settings.sites_level) return {};  // rankrun's own --bind has the last word
  parsing.request.hydra_guides = settings.guides;
  if (settings.bind_to) {
    RANKRUN_TRY(settle_hydra_binding(*settings.bind_to, settings.guides, binding));
  } else if (settings.cpu_bind || settings.depth) {
    settle_pals_binding(settings, binding);
  } else if (settings.launcher == Launcher::kIntelMpi) {
    RANKRUN_TRY(settle_intel_pinning(parsing));
  }
  if (!settings.guides.unreadable_map_by.empty())
    action::warn(parsing, "-map-by " + settings.guides.unreadable_map_by,
                 "mpiexec reads it only to guide -bind-to");
  // With a level, even this one, neither the site's default nor nearness to a GPU binds a rank.
  if (settings.bind_to || settings.cpu_bind || (settings.divides_gpus && !binding.level))
    binding.level = Level::kNone;
  return {};
}

}  // namespace rankrun::cli::mpiexec
