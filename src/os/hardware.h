// Finds as much of a host's topology as binding needs, which is quicker than finding all of it. The whole
// topology, which ranks are given, comes from os/topology.h.
#pragma once

#include <string>

#include "base/error.h"
#include "base/hardware.h"

namespace rankrun::os {

struct HardwareQuery {
  bool with_gpus = false;
  // In place of this host, or of what HWLOC_XMLFILE or HWLOC_SYNTHETIC describes:
  std::string xml_file;
  std::string synthetic;
  bool with_all_levels = false;  // L1 and L2 caches, and dies
  bool with_devices = false;
};

// Loads hwloc. GPUs whose device files this process may not open are left out, as their runtimes do.
Result<Hardware> find_hardware(const HardwareQuery& query = {});

}  // namespace rankrun::os
