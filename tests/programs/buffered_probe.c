// buffered_probe abort|crash|hang
//
// An MPI program whose ranks each print three lines and flush none. Then rank 0 aborts with 7, every rank
// crashes, or every rank says "ready" on stderr and waits to be killed.

#include <mpi.h>

#include "probe.h"

int main(int argc, char** argv) {
  int rank;
  printf("before init\n");
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  printf("rank %d has started\n", rank);
  printf("rank %d knows why", rank);
  putchar('\n');
  MPI_Barrier(MPI_COMM_WORLD);
  if (mode_is(argv, "crash")) crash();
  if (mode_is(argv, "abort") && rank == 0) MPI_Abort(MPI_COMM_WORLD, 7);
  if (mode_is(argv, "hang")) fputs("ready\n", stderr);
  for (;;) pause();
}
