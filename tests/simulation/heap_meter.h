// Counts the heap that is allocated while the front end runs, until it is freed. Linking this replaces the
// program's operator new.
#pragma once

#include <cstddef>

namespace rankrun::simulation {

struct HeapMeter {
  bool is_on = false;
  size_t held = 0;
  size_t peak = 0;
};

HeapMeter& heap_meter();

}  // namespace rankrun::simulation
