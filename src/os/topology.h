// This host's hardware as hwloc describes it, discovered once and shared with every rank.
#pragma once

#include <string>

#include "base/error.h"

struct hwloc_topology;

namespace rankrun::os {

struct Topology {
  hwloc_topology* handle = nullptr;
  std::string xml;
};

// The first call loads hwloc.
const Result<Topology>& host_topology();

}  // namespace rankrun::os
