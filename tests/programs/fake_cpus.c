// A library for LD_PRELOAD that gives a program 8 CPUs to bind to, however many the machine has.
//
// Binding is recorded, as fake_cpus.h describes, and changes nothing about where a thread runs. With
// HWLOC_SYNTHETIC and HWLOC_THISSYSTEM=1, a launcher then binds ranks as it would on that other machine.

#include "fake_cpus.h"

#include <dlfcn.h>
#include <errno.h>
#include <sched.h>

int sched_getaffinity(pid_t thread, size_t size, cpu_set_t* cpus) {
  const unsigned mask = fake_mask_of(thread);
  CPU_ZERO_S(size, cpus);
  for (int cpu = 0; cpu < kFakeCpuCount; cpu++) {
    if (mask & (1U << cpu)) CPU_SET_S(cpu, size, cpus);
  }
  return 0;
}

int sched_setaffinity(pid_t thread, size_t size, const cpu_set_t* cpus) {
  unsigned mask = 0;
  for (int cpu = 0; cpu < kFakeCpuCount; cpu++) {
    if (CPU_ISSET_S(cpu, size, cpus)) mask |= 1U << cpu;
  }
  if (mask == 0) {
    errno = EINVAL;
    return -1;
  }
  FILE* file = open_slack(thread, "we");
  if (file == NULL) return -1;
  fprintf(file, "%u", kSlackHoldsMask | mask);
  return fclose(file);
}

long sysconf(int name) {
  if (name == _SC_NPROCESSORS_ONLN || name == _SC_NPROCESSORS_CONF) return kFakeCpuCount;
  long (*const real_sysconf)(int) = dlsym(RTLD_NEXT, "sysconf");
  return real_sysconf(name);
}
