// line_writer COUNT BYTES [halves]
//
// Writes COUNT lines of BYTES each, newline included, made of one letter: 'a' for rank 0, 'b' for
// rank 1 and so on. It writes through stdio, whose blocks end in the middle of lines. With "halves"
// each line takes two writes, and other ranks get to run in between.

#include <sched.h>

#include "probe.h"

static void write_in_halves(const char* line, size_t bytes) {
  const size_t half = bytes / 2;
  CHECK(fwrite(line, half, 1, stdout) == 1 && fflush(stdout) == 0);
  sched_yield();
  CHECK(fwrite(line + half, bytes - half, 1, stdout) == 1 && fflush(stdout) == 0);
}

int main(int argc, char** argv) {
  CHECK(argc == 3 || argc == 4);
  const long count = atol(argv[1]);
  const size_t bytes = atol(argv[2]);
  CHECK(bytes >= 2);
  char* line = malloc(bytes);
  memset(line, 'a' + rank_from_environment() % 26, bytes - 1);
  line[bytes - 1] = '\n';

  for (long i = 0; i < count; i++) {
    if (argc == 4) {
      write_in_halves(line, bytes);
    } else {
      CHECK(fwrite_unlocked(line, bytes, 1, stdout) == 1);
    }
  }
  CHECK(fflush(stdout) == 0);
  return 0;
}
