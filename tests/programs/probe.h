// What the test programs share: checks, and the ways in which a rank can end.
//
// A client of MPI, OpenSHMEM, PMI or PMIx takes one of its own modes, or one of these:
//
//   abort RANK CODE   RANK aborts through its library
//   exit RANK CODE    RANK exits without finalizing
//   crash RANK        RANK dies of SIGSEGV
//   hang              every rank prints "ready" and waits to be killed
//
// In the first three, RANK prints "last words" just before, and the others wait for it in a barrier.

#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { kCheckFailed = 99 };

#define CHECK(condition)                                                      \
  do {                                                                        \
    if (!(condition)) {                                                       \
      fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
      exit(kCheckFailed);                                                     \
    }                                                                         \
  } while (0)

static inline bool mode_is(char** argv, const char* mode) {
  return argv[1] != NULL && strcmp(argv[1], mode) == 0;
}

// The rank under any of the launchers that the benchmarks compare; 0 under none.
static inline int rank_from_environment(void) {
  const char* names[] = {"RANKRUN_RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID"};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
    const char* value = getenv(names[i]);
    if (value != NULL) return atoi(value);
  }
  return 0;
}

static inline void say(const char* line) {
  puts(line);
  fflush(stdout);
}

static inline void crash(void) {
  const struct rlimit no_core_file = {0, 0};
  setrlimit(RLIMIT_CORE, &no_core_file);
  signal(SIGSEGV, SIG_DFL);  // Some MPI libraries catch it and exit with a status of their own.
  raise(SIGSEGV);
}

// Acts out one of the modes above. Returns false if the command line names none of them.
static inline bool act_out_ending(char** argv, int rank, void (*abort_job)(int code), void (*barrier)(void)) {
  if (mode_is(argv, "hang")) {
    barrier();
    say("ready");
    for (;;) pause();
  }
  if (!mode_is(argv, "abort") && !mode_is(argv, "exit") && !mode_is(argv, "crash")) return false;

  CHECK(argv[2] != NULL);
  barrier();
  if (rank != atoi(argv[2])) {
    barrier();
    return true;
  }
  say("last words");
  if (mode_is(argv, "crash")) crash();
  CHECK(argv[3] != NULL);
  if (mode_is(argv, "exit")) exit(atoi(argv[3]));
  abort_job(atoi(argv[3]));
  exit(0);  // Some libraries return from their abort. The abort must still decide the status.
}
