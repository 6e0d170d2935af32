#include "os/memory.h"

#include <malloc.h>
#include <unistd.h>

#include <new>

#include "os/fd.h"

namespace rankrun::os {

void keep_freed_buffers() {
  constexpr int kLargestBuffer = 1 << 20;
  mallopt(M_MMAP_THRESHOLD, kLargestBuffer);
  mallopt(M_TRIM_THRESHOLD, 2 * kLargestBuffer);
}

void exit_when_out_of_memory() {
  std::set_new_handler([] {
    write_all(STDERR_FILENO,
              "rankrun: out of memory\n"
              "  The limit on memory (ulimit -v or -d) may be too low for a job of this size.\n");
    _exit(kStatusOwnFailure);
  });
}

}  // namespace rankrun::os
