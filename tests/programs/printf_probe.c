// An MPI rank of the soak that never flushes. It prints the lines of text.RANK.0 and text.RANK.1 through
// stdio, counts each in the file "ledger" as soak_rank.c does, and acts out a mode of probe.h.

#include <fcntl.h>
#include <mpi.h>
#include <stdint.h>

#include "probe.h"

static void record(int rank, int column, int64_t value) {
  static int ledger = -1;
  if (ledger < 0) ledger = open("ledger", O_WRONLY);
  CHECK(pwrite(ledger, &value, sizeof value, (3 * rank + column) * sizeof value) == sizeof value);
}

static void print_text(int rank, int stream) {
  char name[32], *line = NULL;
  size_t room = 0;
  sprintf(name, "text.%d.%d", rank, stream);
  FILE* text = fopen(name, "r");
  CHECK(text != NULL);
  for (int64_t printed = 0; getline(&line, &room, text) > 0;) {
    printed += stream == 0 ? printf("%s", line) : fprintf(stderr, "%s", line);
    record(rank, 1 + stream, printed);
  }
}

static void abort_job(int code) { MPI_Abort(MPI_COMM_WORLD, code); }

// The wait for the rank that fails is outside the library, which might notice a crash before a wrapper does.
static void barrier_and_then_wait(void) {
  static int calls = 0;
  while (++calls > 1) pause();
  MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char** argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  record(rank, 0, getpid());
  print_text(rank, 0);
  print_text(rank, 1);
  stdout = fopen("clients", "a");  // probe.h flushes what it says, and must not flush the text.
  CHECK(stdout != NULL && act_out_ending(argv, rank, abort_job, barrier_and_then_wait));
  return kCheckFailed;
}
