#include "os/hwloc.h"

#include "os/shared_library.h"

namespace rankrun::os {

Result<Hwloc> load_hwloc() {
  // By name first, which finds a copy that libpmix has brought: two copies would mix their symbols.
  auto loaded = SharedLibrary::load({"libhwloc.so.15", RANKRUN_HWLOC_LIBDIR "/libhwloc.so.15"});
  if (!loaded)
    return fail("hwloc cannot be loaded: " + loaded.error().message,
                "Install hwloc 2 (libhwloc15 on Debian).");
  SharedLibrary& library = *loaded;
  Hwloc hwloc;
  library.find("hwloc_topology_init", hwloc.init);
  library.find("hwloc_topology_destroy", hwloc.destroy);
  library.find("hwloc_topology_set_io_types_filter", hwloc.set_io_filter);
  library.find("hwloc_topology_set_type_filter", hwloc.set_filter);
  library.find("hwloc_topology_set_components", hwloc.set_components);
  library.find("hwloc_topology_set_xml", hwloc.set_xml);
  library.find("hwloc_topology_set_synthetic", hwloc.set_synthetic);
  library.find("hwloc_topology_load", hwloc.load);
  library.find("hwloc_topology_is_thissystem", hwloc.is_this_system);
  library.find("hwloc_get_type_depth", hwloc.type_depth);
  library.find("hwloc_get_obj_by_depth", hwloc.object_at);
  library.find("hwloc_bitmap_next", hwloc.next_bit);
  library.find("hwloc_topology_export_xmlbuffer", hwloc.export_xml);
  RANKRUN_TRY(library.check());
  return hwloc;
}

}  // namespace rankrun::os
