#include "plan/gpus.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"

namespace rankrun::plan {
namespace {

constexpr std::string_view kCudaList = "CUDA_VISIBLE_DEVICES";
constexpr std::string_view kHipList = "HIP_VISIBLE_DEVICES";
constexpr std::string_view kRocrList = "ROCR_VISIBLE_DEVICES";
constexpr std::string_view kLevelZeroList = "ZE_AFFINITY_MASK";
// By vendor.
constexpr std::array kDeviceLists{kCudaList, kRocrList, kLevelZeroList};

constexpr std::string_view kLevelZeroHierarchy = "ZE_FLAT_DEVICE_HIERARCHY";

// What makes a runtime count whole cards along the PCI bus, as a list that was found does.
struct NumberingSetting {
  GpuVendor vendor;
  std::string_view name;
  std::string_view value;
};
constexpr auto kNumberingSettings = std::to_array<NumberingSetting>({
    {GpuVendor::kNvidia, "CUDA_DEVICE_ORDER", "PCI_BUS_ID"},
    {GpuVendor::kIntel, "ZE_ENABLE_PCI_ID_DEVICE_ORDER", "1"},
    {GpuVendor::kIntel, kLevelZeroHierarchy, "COMPOSITE"},
});

bool is_device_list(const VariableEdit& edit) {
  return edit.name == kHipList || matches_any(kDeviceLists, edit.name);
}

// Whether a number in Level Zero's mask means a tile, and not a card. That is the runtime's default, which
// holds for an inherited mask unless that has the form "card.tile".
bool counts_tiles(const Environment& environment) {
  if (const auto hierarchy = environment.get(kLevelZeroHierarchy)) return hierarchy != "COMPOSITE";
  const auto mask = environment.get(kLevelZeroList);
  return mask && mask->find('.') == std::string_view::npos;
}

std::vector<Gpu> each_tile_of(const std::vector<Gpu>& cards) {
  std::vector<Gpu> tiles;
  for (const Gpu& card : cards) tiles.insert(tiles.end(), card.tiles, card);
  return tiles;
}

// A host with GPUs of several vendors most likely uses the later ones for its display.
GpuVendor vendor_of(const Hardware& hardware, const Environment& environment) {
  if (!hardware.gpus.empty()) return std::ranges::min(hardware.gpus, {}, &Gpu::vendor).vendor;
  if (environment.has(kCudaList)) return GpuVendor::kNvidia;
  if (environment.has(kRocrList) || environment.has(kHipList)) return GpuVendor::kAmd;
  return environment.has(kLevelZeroList) ? GpuVendor::kIntel : GpuVendor::kNvidia;
}

// The runtimes stop at the first entry that names nothing. Slurm writes NoDevFiles for a job without GPUs.
std::vector<std::string_view> entries_of_device_list(std::string_view list) {
  std::vector<std::string_view> entries;
  for (const std::string_view part : split(list, ',')) {
    const std::string_view entry = trim(part);
    if (entry.empty() || entry.starts_with('-') || entry == "NoDevFiles") break;
    if (std::ranges::find(entries, entry) == entries.end()) entries.push_back(entry);
  }
  return entries;
}

// An entry is a position, Intel's "card.tile", or the start of a UUID.
IdSet cpus_near_entry(std::string_view entry, const std::vector<Gpu>& found) {
  if (const auto position = parse_integer<size_t>(entry.substr(0, entry.find('.'))))
    return *position < found.size() ? found[*position].cpus : IdSet();
  const auto gpu = std::ranges::find_if(found, [&](const Gpu& each) { return each.uuid.starts_with(entry); });
  return gpu == found.end() ? IdSet() : gpu->cpus;
}

// HIP's list counts within ROCr's.
void narrow_to_positions(GpuList& gpus, std::string_view list) {
  std::vector<GpuList::Device> kept;
  for (const std::string_view entry : entries_of_device_list(list)) {
    const auto position = parse_integer<size_t>(entry);
    if (!position || *position >= gpus.devices.size()) break;
    kept.push_back(gpus.devices[*position]);
  }
  gpus.devices = std::move(kept);
}

}  // namespace

GpuList usable_gpus(const Hardware& hardware, const Environment& environment) {
  GpuList gpus{vendor_of(hardware, environment)};
  std::vector<Gpu> found = hardware.gpus;
  std::erase_if(found, [&](const Gpu& gpu) { return gpu.vendor != gpus.vendor; });
  if (gpus.vendor == GpuVendor::kIntel && counts_tiles(environment)) found = each_tile_of(found);
  for (const NumberingSetting& setting : kNumberingSettings) {
    if (environment.has(setting.name)) gpus.callers_settings.emplace_back(setting.name);
  }
  std::string_view source = kDeviceLists[static_cast<size_t>(gpus.vendor)];
  if (source == kRocrList && !environment.has(kRocrList))
    source = environment.has(kHipList) ? kHipList : kCudaList;
  const auto inherited = environment.get(source);
  if (!inherited) {
    for (const Gpu& gpu : found) gpus.devices.push_back({std::to_string(gpus.devices.size()), gpu.cpus});
    return gpus;
  }
  gpus.source = source;
  for (const std::string_view entry : entries_of_device_list(*inherited))
    gpus.devices.push_back({std::string(entry), cpus_near_entry(entry, found)});
  // Job scripts often copy one list into the other, and mean the same devices.
  if (const auto hip = environment.get(kHipList); hip && source == kRocrList && hip != inherited)
    narrow_to_positions(gpus, *hip);
  return gpus;
}

std::vector<std::string> listed_gpus(const Environment& environment) {
  std::vector<std::string> names;
  for (GpuList::Device& device : usable_gpus({}, environment).devices)
    names.push_back(std::move(device.name));
  return names;
}

void narrow_to_names(GpuList& gpus, const std::vector<std::string>& names) {
  if (names.empty()) return;
  const std::vector<GpuList::Device> all = std::exchange(gpus.devices, {});
  for (const std::string& name : names) {
    const auto device = std::ranges::find(all, name, &GpuList::Device::name);
    if (device != all.end()) gpus.devices.push_back(*device);
  }
}

Result<> take_device_lists(JobSpec& spec) {
  for (Program& program : spec.programs) {
    Environment lists;
    for (const VariableEdit& edit : program.edits) {
      if (is_device_list(edit) && edit.value) lists.set(edit.name, *edit.value);
    }
    std::erase_if(program.edits, is_device_list);
    if (&program != &spec.programs.front() && lists != spec.binding.device_lists) {
      return fail("the programs are given different device lists, and their GPUs are shared out from one",
                  "Set the list for every program, with --env-all.");
    }
    spec.binding.device_lists = std::move(lists);
  }
  return {};
}

bool edits_device_list(const JobSpec& spec) {
  return std::ranges::any_of(spec.programs, [](const Program& program) {
    return std::ranges::any_of(program.edits, is_device_list);
  });
}

Result<std::vector<std::vector<const GpuList::Device*>>> share_gpus(const BindingRequest& request,
                                                                    const GpuList& gpus, const IdSet& granted,
                                                                    size_t rank_count) {
  const size_t each = request.gpus_per_rank;
  const size_t count = gpus.devices.size();
  const bool is_short = each * rank_count > count;
  if (each > count || (is_short && !request.may_share)) {
    return fail(format("{} with {} each cannot be placed: the job has {} there{}",
                       counted(rank_count, "rank"), counted(each, "GPU"), counted(count, "GPU"),
                       gpus.source.empty() ? "" : format(" (from {})", gpus.source)),
                each > count ? "" : "Run fewer ranks on a host, or let them share with --oversubscribe.");
  }
  std::vector<const GpuList::Device*> order;
  order.reserve(count);
  for (const GpuList::Device& device : gpus.devices) order.push_back(&device);
  const auto near_first = [&](const auto* device) {
    return std::pair(!device->cpus.overlaps(granted), device);
  };
  if (each * rank_count < count) std::ranges::sort(order, {}, near_first);
  std::vector<std::vector<const GpuList::Device*>> shares(rank_count);
  for (size_t rank = 0; each > 0 && rank < rank_count; ++rank) {
    const size_t first = (is_short ? rank * (count / each) / rank_count : rank) * each;
    for (size_t i = first; i < first + each; ++i) shares[rank].push_back(order[i]);
  }
  return shares;
}

std::string_view device_list_name(GpuVendor vendor) { return kDeviceLists[static_cast<size_t>(vendor)]; }

std::vector<VariableEdit> gpu_variables(const GpuList& gpus, const RankResources& resources,
                                        bool peers_visible) {
  const auto is_own = [&](const std::string& name) {
    return std::ranges::find(resources.gpus, name) != resources.gpus.end();
  };
  // Level Zero's mask only filters. The other lists also reorder, so a rank's own GPUs can come first.
  const bool reorders = gpus.vendor != GpuVendor::kIntel;
  std::vector<std::string> visible = reorders ? resources.gpus : std::vector<std::string>();
  for (const GpuList::Device& device : gpus.devices) {
    if (is_own(device.name) ? !reorders : peers_visible) visible.push_back(device.name);
  }
  IdSet own;
  for (uint32_t position = 0; position < visible.size(); ++position) {
    if (is_own(visible[position])) own.add(position);
  }
  std::vector<VariableEdit> edits{
      {std::string(kDeviceLists[static_cast<size_t>(gpus.vendor)]), join(visible, ",")},
      {"RANKRUN_GPUS", own.listed()}};
  if (gpus.vendor == GpuVendor::kAmd) {
    // These count within the list that has just changed.
    for (const std::string_view name : {kHipList, kCudaList, std::string_view("GPU_DEVICE_ORDINAL")})
      edits.push_back({std::string(name), std::nullopt});
  }
  // An inherited list has the meaning that its author gave it.
  if (!gpus.source.empty()) return edits;
  for (const NumberingSetting& setting : kNumberingSettings) {
    if (setting.vendor == gpus.vendor && !matches_any(gpus.callers_settings, setting.name))
      edits.push_back({std::string(setting.name), std::string(setting.value)});
  }
  return edits;
}

}  // namespace rankrun::plan
