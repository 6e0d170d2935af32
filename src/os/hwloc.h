// The functions of hwloc that rankrun calls. rankrun is not linked to the library, so that a launch without
// binding or MPI does not load it. Get the table from load_hwloc(), and call through it.
#pragma once

#include <hwloc.h>

#include "base/error.h"

namespace rankrun::os {

struct Hwloc {
  decltype(hwloc_topology_init)* init = nullptr;
  decltype(hwloc_topology_destroy)* destroy = nullptr;
  decltype(hwloc_topology_set_io_types_filter)* set_io_filter = nullptr;
  decltype(hwloc_topology_set_type_filter)* set_filter = nullptr;
  decltype(hwloc_topology_set_components)* set_components = nullptr;
  decltype(hwloc_topology_set_xml)* set_xml = nullptr;
  decltype(hwloc_topology_set_synthetic)* set_synthetic = nullptr;
  decltype(hwloc_topology_load)* load = nullptr;
  decltype(hwloc_topology_is_thissystem)* is_this_system = nullptr;
  decltype(hwloc_get_type_depth)* type_depth = nullptr;
  decltype(hwloc_get_obj_by_depth)* object_at = nullptr;
  decltype(hwloc_bitmap_next)* next_bit = nullptr;
  decltype(hwloc_topology_export_xmlbuffer)* export_xml = nullptr;
};

Result<Hwloc> load_hwloc();

}  // namespace rankrun::os
