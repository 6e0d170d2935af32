#include "simulation/heap_meter.h"

#include <algorithm>
#include <cstdlib>
#include <new>

namespace rankrun::simulation {

HeapMeter& heap_meter() {
  static thread_local HeapMeter meter;
  return meter;
}

namespace {

struct alignas(std::max_align_t) Header {
  size_t charged;
};

void* allocate(size_t size) {
  auto* header = static_cast<Header*>(std::malloc(sizeof(Header) + size));
  if (header == nullptr) std::abort();
  HeapMeter& meter = heap_meter();
  header->charged = meter.is_on ? size : 0;
  meter.held += header->charged;
  meter.peak = std::max(meter.peak, meter.held);
  return header + 1;
}

void release(void* memory) {
  if (memory == nullptr) return;
  Header* header = static_cast<Header*>(memory) - 1;
  heap_meter().held -= header->charged;
  std::free(header);
}

}  // namespace
}  // namespace rankrun::simulation

// Every form, because a sanitizer supplies its own for each that is left out.
using rankrun::simulation::allocate;
using rankrun::simulation::release;
void* operator new(size_t size) { return allocate(size); }
void* operator new[](size_t size) { return allocate(size); }
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept { return allocate(size); }
void* operator new[](size_t size, const std::nothrow_t& /*tag*/) noexcept { return allocate(size); }
void operator delete(void* memory) noexcept { release(memory); }
void operator delete[](void* memory) noexcept { release(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { release(memory); }
void operator delete[](void* memory, size_t /*size*/) noexcept { release(memory); }
