#include "os/topology.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "os/files.h"
#include "os/hwloc.h"

namespace rankrun::os {
namespace {

// MPI libraries choose among fabric cards and GPUs by their place in the topology. Finding devices takes
// some 40 ms, so it is skipped where there is nothing to choose.
bool has_devices_to_choose_from() {
  for (const char* kind : {"infiniband", "cxi", "bxi", "accel", "kfd"}) {
    if (!list_directory(std::string("/sys/class/") + kind).empty()) return true;
  }
  const auto is_card = [](const std::string& name) {
    return access_error("/sys/class/net/" + name + "/device", F_OK) == 0;
  };
  return access_error("/dev/nvidiactl", F_OK) == 0 ||
         std::ranges::count_if(list_directory("/sys/class/net"), is_card) > 1;
}

}  // namespace

Result<std::string> discover_topology() {
  const bool with_devices = getenv("HWLOC_XMLFILE") != nullptr || has_devices_to_choose_from();
  // Ranks do not inherit this process's environment. The plugins only find devices, and load slowly.
  if (!with_devices) setenv("HWLOC_PLUGINS_PATH", "", 0);
  RANKRUN_ASSIGN(const Hwloc hwloc, load_hwloc());
  hwloc_topology_t topology = nullptr;
  char* xml = nullptr;
  int size = 0;
  if (hwloc.init(&topology) != 0 ||
      (with_devices && hwloc.set_io_filter(topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT) != 0) ||
      hwloc.load(topology) != 0 || hwloc.export_xml(topology, &xml, &size, 0) != 0) {
    return fail("hwloc cannot describe this host");
  }
  return xml;
}

}  // namespace rankrun::os
