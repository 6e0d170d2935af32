#include "os/hardware.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <memory>

#include "base/text.h"
#include "os/files.h"
#include "os/hwloc.h"

namespace rankrun::os {
namespace {

bool may_open_device(const std::string& path) { return access_error(path, R_OK | W_OK) == 0; }

std::optional<GpuVendor> gpu_vendor_of(const hwloc_obj_attr_u::hwloc_pcidev_attr_s& device) {
  constexpr unsigned kDisplayClass = 0x03;
  constexpr unsigned kAcceleratorClass = 0x12;  // AMD's Instinct MI300
  constexpr unsigned kAmd = 0x1002;
  constexpr unsigned kNvidia = 0x10de;
  constexpr unsigned kIntel = 0x8086;
  const unsigned kind = device.class_id >> 8;
  if (device.vendor_id == kAmd && (kind == kDisplayClass || kind == kAcceleratorClass))
    return GpuVendor::kAmd;
  if (kind != kDisplayClass) return std::nullopt;
  if (device.vendor_id == kNvidia) return GpuVendor::kNvidia;
  return device.vendor_id == kIntel ? std::optional(GpuVendor::kIntel) : std::nullopt;
}

std::string address_of(const hwloc_obj_attr_u::hwloc_pcidev_attr_s& pci) {
  return format("{:04x}:{:02x}:{:02x}.{:x}", unsigned{pci.domain}, unsigned{pci.bus}, unsigned{pci.dev},
                unsigned{pci.func});
}

// Whether a driver offers the GPU at a PCI address to this process. Also fills in what the driver tells.
bool consult_driver(Gpu& gpu, const std::string& address) {
  if (gpu.vendor != GpuVendor::kNvidia) {
    return std::ranges::any_of(
        list_directory("/sys/bus/pci/devices/" + address + "/drm"),
        [](const auto& name) { return name.starts_with("renderD") && may_open_device("/dev/dri/" + name); });
  }
  const std::string information = read_system_file("/proc/driver/nvidia/gpus/" + address + "/information");
  std::string minor;
  for (const std::string_view line : split(information, '\n')) {
    const std::string_view value = trim(line.substr(line.find(':') + 1));
    if (line.starts_with("GPU UUID:")) gpu.uuid = value;
    if (line.starts_with("Device Minor:")) minor = value;
  }
  return !minor.empty() && may_open_device("/dev/nvidia" + minor);
}

// The xe driver has a folder for each tile. i915 has one for each engine group, which on Ponte Vecchio, the
// only cards with tiles that it drives, is the same.
uint32_t count_intel_tiles(unsigned device_id, const std::string& address) {
  constexpr unsigned kPonteVecchioFamily = 0x0b;
  const auto count_in = [](const std::string& folder, std::string_view prefix) {
    return std::ranges::count_if(list_directory(folder), [&](const std::string& name) {
      return name.starts_with(prefix) && parse_integer<uint32_t>(name.substr(prefix.size()));
    });
  };
  const std::string folder = "/sys/bus/pci/devices/" + address;
  auto tiles = count_in(folder, "tile");
  if (device_id >> 8 == kPonteVecchioFamily) {
    for (const std::string& card : list_directory(folder + "/drm"))
      tiles = std::max(tiles, count_in(format("{}/drm/{}/gt", folder, card), "gt"));
  }
  return std::max(static_cast<uint32_t>(tiles), 1U);
}

// Some containers show no PCI bus, only the device files.
std::vector<Gpu> gpus_by_device_file() {
  std::vector<Gpu> gpus;
  for (const std::string& name : list_directory("/dev")) {
    if (name.starts_with("nvidia") && parse_integer<uint32_t>(name.substr(6)) &&
        may_open_device("/dev/" + name))
      gpus.emplace_back();
  }
  return gpus;
}

// Copies what Hardware holds out of a topology that hwloc has loaded.
class TopologyReader {
 public:
  TopologyReader(const Hwloc& hwloc, hwloc_topology_t topology) : hwloc_(hwloc), topology_(topology) {}

  Hardware read(const HardwareQuery& query) const {
    Hardware hardware{.cores = cpus_of_each(HWLOC_OBJ_CORE),
                      .l3_caches = cpus_of_each(HWLOC_OBJ_L3CACHE),
                      .sockets = cpus_of_each(HWLOC_OBJ_PACKAGE),
                      .is_foreign = hwloc_.is_this_system(topology_) == 0};
    if (hardware.cores.empty()) hardware.cores = cpus_of_each(HWLOC_OBJ_PU);
    if (hardware.sockets.empty()) hardware.sockets = cpus_of_each(HWLOC_OBJ_MACHINE);
    add_numa_nodes(hardware);
    if (query.with_gpus) add_gpus(hardware);
    if (query.with_devices) add_devices(hardware);
    hardware.l1_caches = cpus_of_each(HWLOC_OBJ_L1CACHE);
    hardware.l2_caches = cpus_of_each(HWLOC_OBJ_L2CACHE);
    hardware.dies = cpus_of_each(HWLOC_OBJ_DIE);
    return hardware;
  }

 private:
  hwloc_obj_t first_of(hwloc_obj_type_t type) const {
    return hwloc_.object_at(topology_, hwloc_.type_depth(topology_, type), 0);
  }

  IdSet cpus_of(hwloc_obj_t object) const {
    while (object->cpuset == nullptr) object = object->parent;  // a device has those of what it hangs from
    IdSet cpus;
    for (int cpu = hwloc_.next_bit(object->cpuset, -1); cpu >= 0; cpu = hwloc_.next_bit(object->cpuset, cpu))
      cpus.add(cpu);
    return cpus;
  }

  std::vector<IdSet> cpus_of_each(hwloc_obj_type_t type) const {
    std::vector<IdSet> all;
    for (hwloc_obj_t object = first_of(type); object != nullptr; object = object->next_cousin)
      all.push_back(cpus_of(object));
    return all;
  }

  // hwloc lists a CPU's ordinary memory before any other kind that is near it, such as HBM or CXL.
  void add_numa_nodes(Hardware& hardware) const {
    IdSet served;
    for (hwloc_obj_t node = first_of(HWLOC_OBJ_NUMANODE); node != nullptr; node = node->next_cousin) {
      const IdSet cpus = cpus_of(node);
      if (cpus.empty() || cpus.overlaps(served)) continue;
      served.add(cpus);
      hardware.numa_nodes.push_back(cpus);
      hardware.numa_numbers.push_back(node->os_index);
    }
  }

  void add_gpus(Hardware& hardware) const {
    std::map<std::string, Gpu> by_address;
    for (hwloc_obj_t device = first_of(HWLOC_OBJ_PCI_DEVICE); device != nullptr;
         device = device->next_cousin) {
      const auto& pci = device->attr->pcidev;
      const auto vendor = gpu_vendor_of(pci);
      if (!vendor) continue;
      const std::string address = address_of(pci);
      Gpu gpu{*vendor, cpus_of(device)};
      if (*vendor == GpuVendor::kIntel && !hardware.is_foreign)
        gpu.tiles = count_intel_tiles(pci.device_id, address);
      const bool is_usable = hardware.is_foreign || consult_driver(gpu, address);
      if (is_usable) by_address[address] = std::move(gpu);
    }
    for (auto& [address, gpu] : by_address) hardware.gpus.push_back(std::move(gpu));
    if (hardware.gpus.empty() && !hardware.is_foreign) hardware.gpus = gpus_by_device_file();
  }

  void add_devices(Hardware& hardware) const {
    for (hwloc_obj_t card = first_of(HWLOC_OBJ_PCI_DEVICE); card != nullptr; card = card->next_cousin)
      hardware.devices.push_back({"pci:" + address_of(card->attr->pcidev), cpus_of(card)});
    for (hwloc_obj_t device = first_of(HWLOC_OBJ_OS_DEVICE); device != nullptr;
         device = device->next_cousin) {
      if (device->name != nullptr) hardware.devices.push_back({device->name, cpus_of(device)});
    }
  }

  const Hwloc& hwloc_;
  hwloc_topology_t topology_;
};

// hwloc's plugins take longer to load than the rest takes to run, and Linux tells of PCI devices without
// them.
int init_without_plugins(const Hwloc& hwloc, hwloc_topology_t& topology) {
  constexpr const char* kPath = "HWLOC_PLUGINS_PATH";
  const bool was_set = getenv(kPath) != nullptr;
  if (!was_set) setenv(kPath, "", 0);
  const int status = hwloc.init(&topology);
  if (!was_set) unsetenv(kPath);
  return status;
}

}  // namespace

Result<Hardware> find_hardware(const HardwareQuery& query) {
  RANKRUN_ASSIGN(const Hwloc hwloc, load_hwloc());
  hwloc_topology_t topology = nullptr;
  if (init_without_plugins(hwloc, topology) != 0) return fail("hwloc cannot be started");
  const std::unique_ptr<hwloc_topology, decltype(hwloc.destroy)> owner(topology, hwloc.destroy);
  // It would move this thread to every CPU in turn, to learn nothing that Linux does not tell.
  hwloc.set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
  if (!query.with_all_levels) {
    for (const hwloc_obj_type_t unused : {HWLOC_OBJ_L1CACHE, HWLOC_OBJ_L2CACHE, HWLOC_OBJ_DIE})
      hwloc.set_filter(topology, unused, HWLOC_TYPE_FILTER_KEEP_NONE);
  }
  if (query.with_gpus || query.with_devices)
    hwloc.set_filter(topology, HWLOC_OBJ_PCI_DEVICE, HWLOC_TYPE_FILTER_KEEP_ALL);
  if (query.with_devices) hwloc.set_filter(topology, HWLOC_OBJ_OS_DEVICE, HWLOC_TYPE_FILTER_KEEP_ALL);
  int status = 0;
  if (!query.xml_file.empty()) status = hwloc.set_xml(topology, query.xml_file.c_str());
  if (status == 0 && !query.synthetic.empty())
    status = hwloc.set_synthetic(topology, query.synthetic.c_str());
  if (status == 0) status = hwloc.load(topology);
  if (status != 0) {
    return fail("hwloc cannot describe this host", "If HWLOC_XMLFILE or HWLOC_SYNTHETIC is set, check it.");
  }
  return TopologyReader(hwloc, topology).read(query);
}

}  // namespace rankrun::os
