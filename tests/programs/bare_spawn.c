// bare_spawn COUNT PROGRAM [ARGUMENT...]
//
// Starts COUNT copies of PROGRAM and waits for them: the floor under any launcher's time.

#include <spawn.h>
#include <sys/wait.h>

#include "probe.h"

int main(int argc, char** argv) {
  CHECK(argc >= 3);
  const int count = atoi(argv[1]);
  for (int i = 0; i < count; i++) {
    pid_t child;
    CHECK(posix_spawn(&child, argv[2], NULL, NULL, argv + 2, environ) == 0);
  }
  for (int i = 0; i < count; i++) {
    int status;
    CHECK(wait(&status) > 0 && status == 0);
  }
  return 0;
}
