// stuck_probe RANK [barrier|finalize|receive]
//
// An MPI job that hangs. RANK waits for ever in read_input, and the others wait for it in the named call.
// Each rank prints "ready" just before.

#include <mpi.h>

#include "probe.h"

static __attribute__((noinline)) void read_input(void) {
  for (;;) pause();
}

int main(int argc, char** argv) {
  int rank, value;
  CHECK(argc > 1);
  const int odd_rank = atoi(argv[1]);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Barrier(MPI_COMM_WORLD);
  say("ready");
  if (rank == odd_rank) read_input();
  if (mode_is(argv + 1, "receive")) {
    MPI_Recv(&value, 1, MPI_INT, odd_rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  } else if (!mode_is(argv + 1, "finalize")) {
    MPI_Barrier(MPI_COMM_WORLD);
  }
  MPI_Finalize();
  return 0;
}
