// The CPUs that a thread is bound to, on a made-up machine of 8. See fake_cpus.c.
//
// The mask is kept in the thread's timer slack. Like a real mask, that passes through fork and exec whatever
// happens to the variables, and stays behind when a process is started on another host.

#pragma once

#include <stdio.h>
#include <sys/types.h>
#include <unistd.h>

enum {
  kFakeCpuCount = 8,
  kAllFakeCpus = (1 << kFakeCpuCount) - 1,
  kSlackHoldsMask = 1 << 16,  // Linux's default slack of 50,000 ns lacks this bit
};

// Thread 0 is the caller.
static inline FILE* open_slack(pid_t thread, const char* mode) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/timerslack_ns", thread == 0 ? gettid() : thread);
  return fopen(path, mode);
}

static inline unsigned fake_mask_of(pid_t thread) {
  unsigned slack = 0;
  FILE* file = open_slack(thread, "re");
  if (file == NULL) return kAllFakeCpus;
  const int fields = fscanf(file, "%u", &slack);
  fclose(file);
  return fields == 1 && (slack & ~kAllFakeCpus) == kSlackHoldsMask ? slack & kAllFakeCpus : kAllFakeCpus;
}
