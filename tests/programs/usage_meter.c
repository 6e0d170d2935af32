// usage_meter PROGRAM [ARGUMENT...]
//
// Runs the program, exits with its status, and ends stderr with "used SECONDS KILOBYTES": the CPU time of it
// and all its descendants, and the peak memory of the largest. A process's peak starts at its parent's size,
// so an interpreter cannot measure a small program.

#include <sys/resource.h>
#include <sys/wait.h>

#include "probe.h"

static double seconds(struct timeval time) { return time.tv_sec + time.tv_usec / 1e6; }

int main(int argc, char** argv) {
  CHECK(argc >= 2);
  const pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) CHECK(execvp(argv[1], argv + 1) == 0);
  int status;
  struct rusage usage;
  CHECK(wait4(child, &status, 0, &usage) == child);
  fprintf(stderr, "used %f %ld\n", seconds(usage.ru_utime) + seconds(usage.ru_stime), usage.ru_maxrss);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
